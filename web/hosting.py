"""Runs the site in a thread of the current process."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import uvicorn

from tillwise.web.accounts import AccountStore
from tillwise.web.address import DEFAULT_HOST, SiteAddress, open_listener
from tillwise.web.app import create_app
from tillwise.web.state import Site

STOP_TIMEOUT_SECONDS = 2  # for the requests in progress


@dataclass(frozen=True)
class RunningSite:
    """A site that accepts connections."""

    address: SiteAddress
    setup_url: str | None  # creates the first account; None if there already is one


@contextmanager
def run_site(
    settings_files: Sequence[Path],
    host: str = DEFAULT_HOST,
    port: int | None = None,
    public_url: str | None = None,
    accounts: AccountStore | None = None,
) -> Iterator[RunningSite]:
    """Serve the site of `settings_files` for the block. See `open_listener` for `host`, `port` and `public_url`."""
    site = Site(settings_files, accounts or AccountStore())
    listener, address = open_listener(host, port, public_url)
    config = uvicorn.Config(
        create_app(site, address),
        log_config=None,  # leaves the process's logging alone
        access_log=False,
        lifespan="off",
        ws="none",
        proxy_headers=address.is_url_configured,
        server_header=False,
        timeout_graceful_shutdown=STOP_TIMEOUT_SECONDS,
    )
    server = uvicorn.Server(config)
    thread = threading.Thread(target=server.run, args=([listener],), name="review-site", daemon=True)
    thread.start()
    setup_url = None if site.accounts.list_accounts() else f"{address.url}/setup?token={site.create_setup_token()}"
    try:
        yield RunningSite(address, setup_url)
    finally:
        server.should_exit = True
        thread.join(2 * STOP_TIMEOUT_SECONDS)
