"""Who may read, who may start runs, and which requests another site could have forged."""

import hmac
import ipaddress
import re
from collections.abc import Mapping

from fastapi import Request, Response
from fastapi.responses import RedirectResponse

from bqkeep.model.errors import BqkeepError
from bqkeep.model.narration import counted
from bqkeep.web.attempts import Attempts, TooManyAttempts
from bqkeep.web.sessions import SESSION_SECONDS, Sessions, signature
from bqkeep.web.tokens import ACCESS_VARIABLE, ADMIN_VARIABLE, Tokens

_HOST = re.compile(r"(?:\[([0-9a-f:.]+)\]|([a-z0-9._-]+))(?::([0-9]{1,5}))?")
# A browser reads both //host and /\host as another site.
_LOCAL_PATH = re.compile(r"/(?![/\\])[!-~]*")
_MAX_BODY_BYTES = 16_384


class Refusal(BqkeepError):
    """A request that is answered with this HTTP status."""

    def __init__(self, status: int, object: str, code: str, reason: str, remedy: str) -> None:
        super().__init__(object, code, reason, remedy)
        self.status = status


class Throttled(Refusal):
    """A token that was not looked at, since too many before it were wrong."""

    def __init__(self, seconds: int) -> None:
        reason, remedy = "Too many wrong tokens were tried.", f"Try again in {counted(seconds, 'second')}."
        super().__init__(429, "request", "too_many_attempts", reason, remedy)
        self.seconds = seconds


class StaleForm(Exception):
    """A form of another session, to be offered again with these `fields` and a button that says `action`."""

    def __init__(self, action: str, fields: Mapping[str, object]) -> None:
        self.action, self.fields = action, fields


class Auth:
    """The checks of one server's requests against its tokens."""

    def __init__(self, tokens: Tokens, host: str, sessions: Sessions) -> None:
        self._tokens = [token for token in (tokens.admin, tokens.access) if token]
        self._admin = tokens.admin
        self._sessions, self._attempts = sessions, Attempts()
        self._own_names = {"localhost", host.lower()}
        self.made_its_token = tokens.made
        self.has_access_token = tokens.access is not None
        self.has_admin_token = tokens.admin is not None

    def identify(self, request: Request) -> None:
        """Notes which tokens the request has, once, so that a wrong one is one attempt. Raises Throttled."""
        cookie = _cookie(request)
        held = request.state.tokens = {one for one in self._tokens if self._sessions.is_open(cookie, one)}
        scheme, _, offered = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() == "bearer" and (token := self._token_meant(request, offered)):
            held.add(token)

    def may_read(self, request: Request) -> bool:
        return bool(getattr(request.state, "tokens", ()))

    def may_run(self, request: Request) -> bool:
        return self._admin in getattr(request.state, "tokens", ())

    def check_request(self, request: Request) -> None:
        """Refuse, on any path, a foreign host name, a request from another site, or a long body."""
        host = request.headers.get("host", "").lower()
        # Only an access token says that the catalog is to be shared, through a proxy or otherwise.
        if not self.has_access_token and not self._is_own_name(host):
            remedy = f"Use localhost, or set {ACCESS_VARIABLE} to serve under another name."
            raise Refusal(403, host, "bad_host", "This server does not answer to that name.", remedy)
        if request.method in ("GET", "HEAD"):
            return
        if _is_from_another_site(request, host):
            reason = "The request came from another site."
            raise Refusal(403, "request", "cross_site", reason, "Use this server's own pages.")
        length = request.headers.get("content-length", "0")
        if "transfer-encoding" in request.headers or int(length) > _MAX_BODY_BYTES:
            reason = f"A body needs a Content-Length of at most {_MAX_BODY_BYTES:,} bytes."
            raise Refusal(413, "request", "body_too_large", reason, "Send a shorter one.")

    def check_may_run(self, request: Request) -> None:
        if not self.may_run(request):
            remedy = (
                "Sign in with it." if self.has_admin_token else f"Start the server with {ADMIN_VARIABLE}."
            )
            raise Refusal(403, "request", "admin_required", "Starting a run takes the admin token.", remedy)

    def check_may_start_by_json(self, request: Request) -> None:
        self.check_may_run(request)
        # No other site can make a browser send this type.
        if request.headers.get("content-type", "").partition(";")[0].strip().lower() != "application/json":
            raise Refusal(
                415, "request", "bad_request", "The body is not JSON.", "Send it as application/json."
            )

    def form_token(self, request: Request) -> str:
        """The value of a form's hidden field. No other site can read it, and it fits one session only."""
        return signature(_cookie(request), "form")

    def check_form(self, request: Request, token: str, action: str, **fields: object) -> None:
        if not _same(token, self.form_token(request)):
            raise StaleForm(action, fields)

    def sign_in(self, request: Request, offered: str, back: str) -> Response | None:
        """A redirect to `back` that begins a session, if `offered` is a token. Raises Throttled."""
        if not (token := self._token_meant(request, offered)):
            return None
        # A session that fits goes on, and so do the forms in its other tabs.
        if not self._sessions.is_open(cookie := _cookie(request), token):
            # Or its cookie would outlive the next signing out.
            self._end_session(request)
            cookie = self._sessions.begin(token)
        response = redirect_within(back)
        response.set_cookie(
            _cookie_name(request),
            cookie,
            SESSION_SECONDS,
            secure=request.scope["scheme"] == "https",
            httponly=True,
            samesite="lax",
        )
        return response

    def sign_out(self, request: Request) -> Response:
        self._end_session(request)
        response = redirect_within("/")
        response.delete_cookie(_cookie_name(request))
        return response

    def _end_session(self, request: Request) -> None:
        for token in self._tokens:
            self._sessions.end(_cookie(request), token)

    def _token_meant(self, request: Request, offered: str) -> str | None:
        if not (offered := offered.strip()):
            return None
        address = request.client.host if request.client else ""
        try:
            return self._attempts.make(
                address, lambda: next((t for t in self._tokens if _same(offered, t)), None)
            )
        except TooManyAttempts as error:
            raise Throttled(error.seconds) from None

    def _is_own_name(self, header: str) -> bool:
        match = _HOST.fullmatch(header)
        name = match[1] or match[2] if match else ""
        try:
            return name in self._own_names or ipaddress.ip_address(name).is_loopback
        except ValueError:
            return False


def redirect_within(address: str) -> Response:
    """A redirect to `address`, or to the overview if that is not on this server."""
    return RedirectResponse(address if _LOCAL_PATH.fullmatch(address) else "/", 303)


def _cookie(request: Request) -> str:
    return request.cookies.get(_cookie_name(request), "")


def _cookie_name(request: Request) -> str:
    """A name for each port. Ports share cookies, so under one name two servers would sign each other out."""
    match = _HOST.fullmatch(request.headers.get("host", "").lower())
    return f"bqkeep_session_{match[3]}" if match and match[3] else "bqkeep_session"


def _is_from_another_site(request: Request, host: str) -> bool:
    # Browsers send one of these headers with every POST; other clients send neither.
    if site := request.headers.get("sec-fetch-site"):
        return site not in ("same-origin", "none")
    origin = request.headers.get("origin")
    return origin is not None and origin.lower().partition("://")[2] != host


def _same(offered: str, secret: str) -> bool:
    return hmac.compare_digest(offered.encode(errors="replace"), secret.encode())
