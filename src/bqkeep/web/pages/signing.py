"""Signing in and out."""

from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from bqkeep.web.parameters import FormText
from bqkeep.web.rendering import render
from bqkeep.web.site import CurrentSite

pages = APIRouter()


@pages.get("/login")
def login_page(request: Request, back: Annotated[str, Query(alias="next")] = "/") -> Response:
    return render(request, "login.html", back=back, refused=False)


@pages.post("/login")
def login(
    request: Request, site: CurrentSite, token: FormText = "", back: FormText = "/", form_token: FormText = ""
) -> Response:
    site.auth.check_form(request, form_token)
    signed_in = site.auth.sign_in(request, token, back)
    return signed_in or render(request, "login.html", status=403, back=back, refused=True)


@pages.post("/logout")
def logout(request: Request, site: CurrentSite, form_token: FormText = "") -> Response:
    site.auth.check_form(request, form_token)
    return site.auth.sign_out(request)
