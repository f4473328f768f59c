"""Renders the site's templates, and carries a confirmation across a redirect."""

from datetime import datetime
from http import HTTPStatus
from pathlib import Path
from typing import Any

from fastapi import Request
from fastapi.responses import HTMLResponse, RedirectResponse

from tillwise.config.version import VERSION
from tillwise.report import formatting
from tillwise.report.audit_trail import describe_event
from tillwise.report.blocks import Page
from tillwise.report.money import format_count_with_noun
from tillwise.report.render import create_template_environment, serialize_content
from tillwise.report.run_data import strip_directories
from tillwise.web.forms import LABELS_BY_OPTION
from tillwise.web.security import build_csrf_form
from tillwise.web.state import get_site

TEMPLATES_DIRECTORY = Path(__file__).parent / "templates"
CONFIRMATION_KEY = "confirmation"
MAX_CONFIRMATION_LENGTH = 500  # characters; it travels in the session's cookie


def format_refusal(message: str) -> str:
    """Adapt a service's message to a page: without directories, and with the form's labels in place of options."""
    for option, label in LABELS_BY_OPTION.items():
        message = message.replace(option, label)
    return strip_directories(message)


def format_time(time: datetime) -> str:
    """Format an instant in this machine's time zone, such as "1 Jul 2003, 14:05 JST"."""
    local_time = time.astimezone()
    return f"{formatting.format_date(local_time)}, {local_time:%H:%M %Z}"


environment = create_template_environment(TEMPLATES_DIRECTORY)
environment.globals.update(
    format_amount=formatting.format_amount,
    format_count_with_noun=format_count_with_noun,
    format_date=formatting.format_date,
    format_date_range=formatting.format_date_range,
)
environment.filters.update(
    capitalize_first=formatting.capitalize_first,
    describe_event=describe_event,
    format_count=formatting.format_count,
    format_refusal=format_refusal,
    format_time=format_time,
)


def render_template(
    request: Request,
    template_name: str,
    *,
    page: Page | None = None,
    refusal: str | None = None,
    status_code: int | None = None,
    **context: Any,
) -> HTMLResponse:
    """Render a template that extends `base.html`.

    Args:
        request: The current request.
        template_name: The template's file name.
        page: The report blocks that the template shows, whose charts need plotly.js.
        refusal: Why the submitted form changed nothing. It is shown at the top.
        status_code: The default is 200, or 422 with a `refusal`.
        **context: The template's other variables.
    """
    common_context = {
        "version": VERSION,
        "projects": list(get_site(request).projects.values()),
        "project": None,
        "account_name": getattr(request.state, "account_name", None),
        "render_csrf_field": lambda: build_csrf_form(request).csrf_token(id=False),
        "confirmation": request.session.pop(CONFIRMATION_KEY, None),
        "refusal": refusal,
        "page": page,
        "chart_content": serialize_content(page) if page and page.charts else None,
    }
    default_status = HTTPStatus.UNPROCESSABLE_CONTENT if refusal else HTTPStatus.OK
    html = environment.get_template(template_name).render(common_context | context)
    return HTMLResponse(html, status_code or default_status)


def redirect_to(request: Request, path: str, confirmation: str | None = None) -> RedirectResponse:
    """Redirect after a form, so that a reload does not submit it again. The next page shows `confirmation`."""
    if confirmation:
        request.session[CONFIRMATION_KEY] = formatting.truncate_text(confirmation, MAX_CONFIRMATION_LENGTH)
    return RedirectResponse(path, HTTPStatus.SEE_OTHER)
