"""Runs the review site on a loopback port of the test process, and submits its forms as a browser would."""

import html
import re
from contextlib import contextmanager

import httpx

from tillwise.web.hosting import run_site

ACCOUNT_NAME = "manager"
PASSWORD = "a long test password"
REQUEST_TIMEOUT_SECONDS = 120


class SiteClient(httpx.Client):
    """One browser: it keeps cookies and follows redirects."""

    def __init__(self, base_url):
        super().__init__(base_url=base_url, follow_redirects=True, timeout=REQUEST_TIMEOUT_SECONDS, trust_env=False)

    def fetch_csrf_token(self):
        return re.search(r'name="csrf_token"[^>]* value="([^"]*)"', self.get("/account").text)[1]

    def submit(self, path, files=None, **fields):
        return self.post(path, data={"csrf_token": self.fetch_csrf_token(), **fields}, files=files)

    def sign_in(self, name=ACCOUNT_NAME, password=PASSWORD):
        return self.submit("/sign-in", name=name, password=password)

    def is_signed_in(self):
        return self.get("/account").url.path == "/account"


@contextmanager
def open_site(settings_files, accounts):
    """Yield a client of a new site, which has not signed in."""
    with run_site(settings_files, port=0, accounts=accounts) as site, SiteClient(site.address.url) as client:
        yield client


def extract_text(response):
    """Return the text in a page's `main` element, with whitespace collapsed."""
    markup = response.text.partition("<main>")[2].partition("</main>")[0]
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", markup)).split())


def extract_refusal(response):
    return html.unescape(re.search(r'role="alert">(.*?)</p>', response.text, re.DOTALL)[1])
