"""Defines the options of `serve` for the review site, and starts the site."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import click

from tillwise.report.site_urls import SITE_URL_VARIABLE
from tillwise.web.address import DEFAULT_HOST, DEFAULT_PORT
lazy from tillwise.web.hosting import RunningSite, run_site


def site_options[Command: Callable[..., None]](command: Command) -> Command:
    """Add the parameters `site_host`, `site_port` and `site_url` to a command."""
    options = [
        click.option("--site-host", default=DEFAULT_HOST, show_default=True, help="The review site's interface."),
        click.option(
            "--site-port",
            type=click.IntRange(0, 65535),
            help=f"The review site's port. [default: {DEFAULT_PORT}, or any free port if that is in use]",
        ),
        click.option("--site-url", metavar="URL", help="The site's address in a browser, if it is behind a proxy."),
    ]
    for option in reversed(options):
        command = option(command)
    return command


@contextmanager
def start_site(
    settings_files: Sequence[Path], site_host: str, site_port: int | None, site_url: str | None
) -> Iterator[list[str]]:
    """Run the site for the block, and yield the lines to print. The flow runs that start meanwhile link to it."""
    with run_site(settings_files, site_host, site_port, site_url) as site:
        os.environ[SITE_URL_VARIABLE] = site.address.url
        yield _describe_site(site)


def _describe_site(site: RunningSite) -> list[str]:
    lines = [f"Review site {site.address.url}"]
    if site.setup_url is not None:
        lines.append(f"            Create its first account within an hour at {site.setup_url}")
        lines.append("            or at any time with: tillwise accounts add NAME")
    if site.address.is_unencrypted_remotely:
        lines.append("            Passwords and customer ids cross the network unencrypted. Use a proxy with HTTPS.")
    return lines
