"""Signing in and out."""

from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from bqkeep.web.auth import StaleForm
from bqkeep.web.parameters import FormText
from bqkeep.web.rendering import render
from bqkeep.web.site import CurrentSite

pages = APIRouter()


@pages.get("/login")
def login_page(request: Request, back: Annotated[str, Query(alias="next")] = "/") -> Response:
    return render(request, "login.html", back=back, refusal=None)


@pages.post("/login")
def login(
    request: Request, site: CurrentSite, token: FormText = "", back: FormText = "/", form_token: FormText = ""
) -> Response:
    try:
        site.auth.check_form(request, form_token, "Sign in")
    except StaleForm:
        # Not through the page that repeats a form's fields, which would write the token into it.
        refusal = "That form was out of date. Enter the token again."
    else:
        if signed_in := site.auth.sign_in(request, token, back):
            return signed_in
        refusal = "That is not a token of this server."
    return render(request, "login.html", status=403, back=back, refusal=refusal)


@pages.post("/logout")
def logout(request: Request, site: CurrentSite, form_token: FormText = "") -> Response:
    site.auth.check_form(request, form_token, "Sign out")
    return site.auth.sign_out(request)
