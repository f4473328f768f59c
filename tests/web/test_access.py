"""Tests who can use the review site: accounts, sessions, CSRF tokens, limits and the address."""

import re
import socket
import stat
from datetime import timedelta

import pytest
from click.testing import CliRunner
from site_client import ACCOUNT_NAME, PASSWORD, SiteClient, extract_refusal, extract_text, open_site

from tillwise.cli.accounts import accounts as accounts_command
from tillwise.report.site_urls import get_project_path
from tillwise.runtime.errors import site_errors
from tillwise.web import accounts as accounts_module
from tillwise.web import address, state
from tillwise.web.accounts import AccountStore
from tillwise.web.hosting import run_site
from tillwise.web.routes import campaigns, drafts, overview, sessions

NEW_PASSWORD = "another test password"
PROTECTED_ROUTES = [
    (method, route.path)
    for router in (sessions.router, overview.router, drafts.router, campaigns.router)
    for route in router.routes
    for method in route.methods
]


@pytest.fixture
def settings_file(tmp_path):
    """The settings of a project without a run."""
    path = tmp_path / "tillwise.toml"
    path.write_text('shop = "<b>Corner shop"\n[transactions]\npath = "sales.csv"\ncolumns = { customer = "card" }\n')
    return path


@pytest.fixture
def client(settings_file, accounts):
    with open_site([settings_file], accounts) as site_client:
        yield site_client


def fill_path(path_template):
    return re.sub(r"\{\w+\}", "x", path_template)


def test_every_route_but_sign_in_redirects_a_stranger(client):
    assert len(PROTECTED_ROUTES) > 15
    for method, path in PROTECTED_ROUTES:
        response = client.request(method, fill_path(path), follow_redirects=False)
        assert (response.status_code, response.headers["location"]) == (303, "/sign-in"), path
        assert "Corner shop" not in response.text


def test_sign_in_returns_to_the_requested_page(client, settings_file):
    path = get_project_path(settings_file)
    client.get(path)
    token = re.search(r'value="(##\w+)"', client.get("/sign-in").text)[1]
    response = client.post("/sign-in", data={"csrf_token": token, "name": " Manager", "password": PASSWORD})
    assert response.url.path == path
    assert "<b>Corner shop" in extract_text(response)
    assert "There is no run yet" in extract_text(response)


@pytest.mark.parametrize(("name", "password"), [(ACCOUNT_NAME, "wrong"), ("nobody", PASSWORD), (ACCOUNT_NAME, "")])
def test_wrong_name_and_wrong_password_get_the_same_answer(client, name, password):
    assert extract_refusal(client.sign_in(name, password)) == "The name or the password is wrong."
    assert not client.is_signed_in()


def test_sixth_attempt_at_one_name_is_refused_even_with_the_right_password(client, accounts):
    accounts.add_account("colleague", PASSWORD)
    assert [client.sign_in(password="wrong").status_code for _ in range(5)] == [422] * 5
    response = client.sign_in(name=ACCOUNT_NAME.upper())
    assert response.status_code == 429
    assert "Try again in 15 minutes" in extract_text(response)
    assert not client.is_signed_in()
    client.sign_in(name="colleague")
    assert client.is_signed_in()


def test_one_address_cannot_try_many_names(client, monkeypatch):
    monkeypatch.setattr(AccountStore, "authenticate", lambda *_: None)  # saves thirty hashes
    statuses = [client.sign_in(name=f"name{index}").status_code for index in range(31)]
    assert statuses == [422] * 30 + [429]


def test_every_form_requires_the_csrf_token_of_its_session(client):
    assert client.post("/sign-in", data={"name": ACCOUNT_NAME, "password": PASSWORD}).status_code == 403
    token_before_sign_in = client.fetch_csrf_token()
    client.sign_in()
    for path in [fill_path(path) for method, path in PROTECTED_ROUTES if method == "POST"]:
        assert client.post(path).status_code == 403, path
        assert client.post(path, data={"csrf_token": token_before_sign_in}).status_code == 403, path
    assert client.is_signed_in()


@pytest.mark.parametrize("change", ["password", "removal", "sign-out"])
def test_copy_of_the_cookie_ends_with_its_session(client, accounts, change):
    client.sign_in()
    with SiteClient(client.base_url) as other_client:
        other_client.cookies = dict(client.cookies)
        assert other_client.is_signed_in()
        if change == "password":
            accounts.change_password(ACCOUNT_NAME, NEW_PASSWORD)
        elif change == "removal":
            accounts.remove_account(ACCOUNT_NAME)
            accounts.add_account(ACCOUNT_NAME, PASSWORD)
        else:
            client.submit("/sign-out")
        assert other_client.get("/account", follow_redirects=False).status_code == 303


def test_session_expires(accounts, monkeypatch):
    monkeypatch.setattr(accounts_module, "SESSION_LIFETIME", timedelta(seconds=-1))
    assert accounts.find_session_account(accounts.start_session(ACCOUNT_NAME, PASSWORD)) is None


def test_password_change_needs_the_current_one_and_keeps_only_this_session(client, accounts):
    other_token = accounts.start_session(ACCOUNT_NAME, PASSWORD)
    client.sign_in()
    fields = {"password": NEW_PASSWORD, "confirmation": NEW_PASSWORD}
    assert "current password is wrong" in extract_refusal(client.submit("/account", current_password="x", **fields))
    client.submit("/account", current_password=PASSWORD, **fields)
    assert client.is_signed_in()
    assert accounts.find_session_account(other_token) is None
    assert accounts.authenticate(ACCOUNT_NAME, NEW_PASSWORD)


def test_accounts_file_is_private_and_holds_no_password_or_token(accounts):
    token = accounts.start_session(ACCOUNT_NAME, PASSWORD)
    text = accounts.path.read_text()
    assert "$argon2id$" in text
    assert PASSWORD not in text
    assert token not in text
    assert stat.S_IMODE(accounts.path.stat().st_mode) == 0o600


def test_setup_link_creates_only_the_first_account(settings_file, tmp_path, monkeypatch):
    accounts = AccountStore(tmp_path / "empty.json")
    fields = {"name": "first", "password": PASSWORD, "confirmation": PASSWORD}
    with run_site([settings_file], port=0, accounts=accounts) as site, SiteClient(site.address.url) as client:
        assert "There is no account yet" in extract_text(client.get("/"))
        token = re.search(r'value="(##\w+)"', client.get(site.setup_url).text)[1]
        assert client.post("/setup?token=wrong", data={"csrf_token": token, **fields}).status_code == 403
        with monkeypatch.context() as patch:
            patch.setattr(state, "SETUP_TOKEN_LIFETIME", timedelta(seconds=-1))
            assert client.get(site.setup_url).status_code == 403
        client.post(site.setup_url, data={"csrf_token": token, **fields})
        assert client.is_signed_in()
        client.submit(site.setup_url, **fields | {"name": "second"})
    assert [account.name for account in accounts.list_accounts()] == ["first"]


def test_accounts_command_adds_lists_changes_and_removes(tmp_path, monkeypatch):
    monkeypatch.setenv("TILLWISE_HOME", str(tmp_path))

    def run_command(*arguments, password=""):
        return CliRunner().invoke(accounts_command, arguments, input=f"{password}\n")

    assert isinstance(run_command("add", "buyer", password="short").exception, site_errors.InvalidPasswordError)
    assert isinstance(run_command("add", "<b>", password=PASSWORD).exception, site_errors.InvalidAccountNameError)
    assert run_command("add", "buyer", password=PASSWORD).exit_code == 0
    assert isinstance(run_command("add", "BUYER", password=PASSWORD).exception, site_errors.AccountExistsError)
    assert "buyer" in run_command("list").output
    run_command("password", "buyer", password=NEW_PASSWORD)
    assert AccountStore().authenticate("buyer", NEW_PASSWORD)
    run_command("remove", "buyer")
    assert isinstance(run_command("remove", "buyer").exception, site_errors.UnknownAccountError)


def test_responses_have_security_headers_and_pages_name_no_other_host(client):
    response = client.get("/sign-in")
    assert "default-src 'none'" in response.headers["content-security-policy"]
    assert "frame-ancestors 'none'" in response.headers["content-security-policy"]
    assert response.headers["cache-control"] == "no-store"
    assert "httponly; samesite=lax" in response.headers["set-cookie"]
    assert "://" not in response.text
    assert client.get("/docs").status_code == 404


def test_unknown_host_header_is_refused(client):
    assert client.get("/sign-in", headers={"Host": "other.example"}).status_code == 400
    assert client.get("/sign-in", headers={"Host": "localhost"}).status_code == 200


def test_oversized_form_is_refused(client):
    assert client.submit("/sign-in", name="x" * 100_000).status_code == 413


def test_public_https_url_is_accepted_as_host_and_secures_the_cookie(settings_file, accounts):
    with (
        run_site([settings_file], port=0, public_url="https://review.example/", accounts=accounts) as site,
        SiteClient(f"http://127.0.0.1:{site.address.port}") as client,
    ):
        response = client.get("/sign-in", headers={"Host": "review.example"})
    assert site.address.url == "https://review.example"
    assert response.headers["set-cookie"].endswith("; secure")
    assert "strict-transport-security" in response.headers


def test_interface_beyond_loopback_requires_a_public_url():
    with pytest.raises(site_errors.SiteUrlRequiredError):
        address.open_listener("0.0.0.0", 0, None)


@pytest.mark.parametrize("url", ["review.example", "https://review.example/path", "https://*", "http://a:port"])
def test_public_url_must_be_an_origin(url):
    with pytest.raises(site_errors.InvalidSiteUrlError):
        address.open_listener("127.0.0.1", 0, url)


def test_default_port_in_use_is_replaced_and_a_requested_one_is_an_error(monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as other_listener:
        used_port = other_listener.getsockname()[1]
        monkeypatch.setattr(address, "DEFAULT_PORT", used_port)
        listener, site_address = address.open_listener("127.0.0.1", None, None)
        listener.close()
        assert site_address.port != used_port
        with pytest.raises(site_errors.SiteBindError, match="--site-port"):
            address.open_listener("127.0.0.1", used_port, None)
