"""Handles signing in and out, the first account, and a change of password."""

from http import HTTPStatus

from fastapi import APIRouter, Depends, HTTPException, Request, Response

from tillwise.runtime.errors import UserError
from tillwise.web.forms import PasswordChangeForm, SetupForm, SignInForm, validate_form
from tillwise.web.rendering import redirect_to, render_template
from tillwise.web.security import (
    RETURN_PATH_KEY,
    SESSION_TOKEN_KEY,
    SIGN_IN_PATH,
    AccountNameParameter,
    FormDataParameter,
)
from tillwise.web.state import Site, SiteParameter

public_router = APIRouter()
router = APIRouter()


def require_setup_token(site: SiteParameter, token: str = "") -> None:
    if site.accounts.list_accounts():
        raise HTTPException(HTTPStatus.SEE_OTHER, headers={"Location": "/"})
    if not site.is_valid_setup_token(token):
        message = "This link has expired. Restart `tillwise serve` for a new one, or run `tillwise accounts add NAME`."
        raise HTTPException(HTTPStatus.FORBIDDEN, message)


@public_router.get("/setup", dependencies=[Depends(require_setup_token)])
def show_setup(request: Request) -> Response:
    return render_template(request, "setup.html", form=SetupForm())


@public_router.post("/setup", dependencies=[Depends(require_setup_token)])
def create_first_account(request: Request, site: SiteParameter, form_data: FormDataParameter) -> Response:
    form = SetupForm(form_data)
    try:
        validate_form(form)
        site.accounts.add_account(form.name.data, form.password.data, only_if_first=True)
    except UserError as error:
        return render_template(request, "setup.html", form=form, refusal=str(error))
    _start_session(request, site, form.name.data, form.password.data)
    return redirect_to(request, "/")


@public_router.get(SIGN_IN_PATH)
def show_sign_in(request: Request, site: SiteParameter) -> Response:
    return _render_sign_in(request, site, SignInForm())


@public_router.post(SIGN_IN_PATH)
def sign_in(request: Request, site: SiteParameter, form_data: FormDataParameter) -> Response:
    form = SignInForm(form_data)
    return_path = request.session.get(RETURN_PATH_KEY, "/")
    if form.validate() and _start_session(request, site, form.name.data, form.password.data):
        return redirect_to(request, return_path)
    return _render_sign_in(request, site, form, "The name or the password is wrong.")


@router.post("/sign-out")
def sign_out(request: Request, site: SiteParameter) -> Response:
    site.accounts.end_session(request.session[SESSION_TOKEN_KEY])
    request.session.clear()
    return redirect_to(request, SIGN_IN_PATH, "You are signed out.")


@router.get("/account")
def show_account(request: Request) -> Response:
    return render_template(request, "account.html", form=PasswordChangeForm())


@router.post("/account")
def change_password(
    request: Request, site: SiteParameter, account_name: AccountNameParameter, form_data: FormDataParameter
) -> Response:
    form = PasswordChangeForm(form_data)
    try:
        validate_form(form)
        if not _start_session(request, site, account_name, form.current_password.data):
            raise UserError("The current password is wrong.")
        site.accounts.change_password(account_name, form.password.data)
    except UserError as error:
        return render_template(request, "account.html", form=form, refusal=str(error))
    _start_session(request, site, account_name, form.password.data)
    return redirect_to(request, "/account", "Your password is changed, and your other sessions have ended.")


def _start_session(request: Request, site: Site, name: str, password: str) -> bool:
    """Verify a password within the limits on attempts. If it is right, replace the session and its CSRF token."""
    client_address = request.client.host if request.client else ""
    site.sign_in_limiter.begin_attempt(name, client_address)
    token = site.accounts.start_session(name, password)
    site.sign_in_limiter.end_attempt(name, client_address, is_successful=token is not None)
    if token is None:
        return False
    request.session.clear()
    request.session[SESSION_TOKEN_KEY] = token
    return True


def _render_sign_in(request: Request, site: Site, form: SignInForm, refusal: str | None = None) -> Response:
    has_accounts = bool(site.accounts.list_accounts())
    return render_template(request, "sign_in.html", form=form, has_accounts=has_accounts, refusal=refusal)
