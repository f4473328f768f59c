"""Guards every request: the session, the CSRF token, and the response's security headers."""

from collections.abc import AsyncIterator
from http import HTTPStatus
from typing import Annotated

from fastapi import Depends, HTTPException, Request
from starlette.datastructures import FormData, MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from wtforms import Form
from wtforms.csrf.session import SessionCSRF

from tillwise.web.state import SiteParameter, get_site

SIGN_IN_PATH = "/sign-in"
SESSION_TOKEN_KEY = "token"
RETURN_PATH_KEY = "return_path"
MAX_FORM_FIELDS = 20

SECURITY_HEADERS = {
    # plotly.js and the calendar set inline styles.
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self' 'unsafe-inline'; img-src data: blob:; "
        "frame-src 'self'; form-action 'self'; frame-ancestors 'none'; base-uri 'none'"
    ),
    "Cache-Control": "no-store",  # or a browser would keep ids that `forget` has erased
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}
HTTPS_HEADERS = {"Strict-Transport-Security": "max-age=31536000"}
# A stored page has inline scripts and a policy of its own. The sandbox denies it the site's origin.
STORED_PAGE_HEADERS = {"Content-Security-Policy": "sandbox allow-scripts allow-modals; frame-ancestors 'self'"}


class SecurityHeadersMiddleware:
    """Adds each of `headers` to every response that does not set it itself."""

    def __init__(self, app: ASGIApp, headers: dict[str, str]) -> None:
        self._app = app
        self._headers = headers

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                response_headers = MutableHeaders(scope=message)
                for name, value in self._headers.items():
                    response_headers.setdefault(name, value)
            await send(message)

        await self._app(scope, receive, send_with_headers)


class CsrfForm(Form):
    """The field `csrf_token`, which is bound to the session."""

    class Meta:
        csrf = True
        csrf_class = SessionCSRF
        csrf_time_limit = None  # it ends with the session


def build_csrf_form(request: Request, form_data: FormData | None = None) -> CsrfForm:
    secret = get_site(request).secret_key.encode()
    return CsrfForm(form_data, meta={"csrf_secret": secret, "csrf_context": request.session})


async def read_verified_form(request: Request) -> AsyncIterator[FormData]:
    """Yield the submitted form, after verifying the CSRF token of any request that can change something."""
    async with request.form(max_files=1, max_fields=MAX_FORM_FIELDS) as form_data:
        if request.method != "GET":
            has_text_token = isinstance(form_data.get("csrf_token"), str)
            if not has_text_token or not build_csrf_form(request, form_data).validate():
                message = "The form has expired, or came from another site. Nothing was changed. Reload its page."
                raise HTTPException(HTTPStatus.FORBIDDEN, message)
        yield form_data


def require_account(request: Request, site: SiteParameter) -> str:
    """Return the name of the account that is signed in, or redirect to the sign-in page."""
    account = site.accounts.find_session_account(request.session.get(SESSION_TOKEN_KEY, ""))
    if account is None:
        if request.method == "GET":
            request.session[RETURN_PATH_KEY] = request.scope["raw_path"].decode("latin-1")
        raise HTTPException(HTTPStatus.SEE_OTHER, headers={"Location": SIGN_IN_PATH})
    request.state.account_name = account.name
    return account.name


FormDataParameter = Annotated[FormData, Depends(read_verified_form)]
AccountNameParameter = Annotated[str, Depends(require_account)]
