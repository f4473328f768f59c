"""Assembles the site: its routes, their guards, and the pages for errors."""

from http import HTTPStatus

from fastapi import Depends, FastAPI, Request, Response
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.middleware.sessions import SessionMiddleware
from starlette.middleware.trustedhost import TrustedHostMiddleware

from tillwise.runtime.errors import InternalError, TransientError, UserError
from tillwise.web import security
from tillwise.web.accounts import SESSION_LIFETIME
from tillwise.web.address import SiteAddress
from tillwise.web.forms import MAX_FORM_BYTES
from tillwise.web.rendering import format_refusal, render_template
from tillwise.web.routes import assets, campaigns, drafts, overview, sessions
from tillwise.web.state import Site


def create_app(site: Site, address: SiteAddress) -> FastAPI:
    """Create the ASGI application."""
    headers = security.SECURITY_HEADERS | (security.HTTPS_HEADERS if address.is_https else {})
    app = FastAPI(
        openapi_url=None,  # also removes the API's documentation pages, which load scripts from a CDN
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
        max_body_size=MAX_FORM_BYTES,
        middleware=[
            Middleware(security.SecurityHeadersMiddleware, headers=headers),
            Middleware(TrustedHostMiddleware, allowed_hosts=address.allowed_hosts, www_redirect=False),
            Middleware(
                SessionMiddleware,
                secret_key=site.secret_key,
                session_cookie=f"tillwise_{address.port}",  # a host's ports share their cookies
                max_age=int(SESSION_LIFETIME.total_seconds()),
                https_only=address.is_https,
            ),
        ],
    )
    app.state.site = site
    app.add_exception_handler(HTTPException, _render_http_error)  # type: ignore[arg-type]
    for error_type in (UserError, TransientError, InternalError, OSError):
        app.add_exception_handler(error_type, _render_project_error)

    verify_form = Depends(security.read_verified_form)
    app.include_router(assets.router)
    app.include_router(sessions.public_router, dependencies=[verify_form])
    for router in (sessions.router, overview.router, drafts.router, campaigns.router):
        # The session is verified first, so that a stranger's upload is never read.
        app.include_router(router, dependencies=[Depends(security.require_account), verify_form])
    return app


def _render_http_error(request: Request, error: HTTPException) -> Response:
    status = HTTPStatus(error.status_code)
    text = "" if error.detail == status.phrase else error.detail
    response = render_template(request, "error.html", status_code=status, title=status.phrase.capitalize(), text=text)
    response.headers.update(error.headers or {})
    return response


def _render_project_error(request: Request, error: Exception) -> Response:
    """Name the cause, such as invalid settings or a damaged file, as a command would."""
    return render_template(
        request,
        "error.html",
        status_code=HTTPStatus.INTERNAL_SERVER_ERROR,
        title="This page cannot be shown",
        text=format_refusal(str(error)),
    )
