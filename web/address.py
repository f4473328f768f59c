"""Opens the site's listening socket, and derives its URL and the host names that it accepts."""

import ipaddress
import os
import socket
from contextlib import suppress
from dataclasses import dataclass
from urllib.parse import urlsplit

from tillwise.runtime.errors.site_errors import InvalidSiteUrlError, SiteBindError, SiteUrlRequiredError

DEFAULT_HOST = "127.0.0.1"
DEFAULT_PORT = 4300
ANY_FREE_PORT = 0
LOOPBACK_HOSTS = ("127.0.0.1", "localhost", "[::1]")


@dataclass(frozen=True)
class SiteAddress:
    """Where browsers reach the site."""

    url: str  # a scheme, a host and perhaps a port
    port: int  # of the listening socket
    is_url_configured: bool = False  # `url` may be that of a proxy

    @property
    def host_name(self) -> str:
        return _format_host(urlsplit(self.url).hostname or "")

    @property
    def allowed_hosts(self) -> list[str]:
        """The accepted values of the Host header. Any other could come from a DNS rebinding."""
        return [self.host_name, *LOOPBACK_HOSTS]

    @property
    def is_https(self) -> bool:
        return urlsplit(self.url).scheme == "https"

    @property
    def is_unencrypted_remotely(self) -> bool:
        return not self.is_https and not _is_loopback(self.host_name)


def open_listener(host: str, port: int | None, public_url: str | None) -> tuple[socket.socket, SiteAddress]:
    """Validate the options, and then listen.

    Args:
        host: The interface. One that is not loopback requires `public_url`.
        port: None takes `DEFAULT_PORT`, or any free port if that is in use.
        public_url: The address that browsers use, if it is not `host` and `port`.
    """
    if public_url is not None:
        _validate_public_url(public_url)
    elif not _is_loopback(host):
        raise SiteUrlRequiredError(host)
    listener = _bind_socket(host, port, can_fall_back=public_url is None)
    bound_port = listener.getsockname()[1]
    url = public_url or f"http://{_format_host(host)}:{bound_port}"
    return listener, SiteAddress(url.rstrip("/"), bound_port, is_url_configured=public_url is not None)


def _bind_socket(host: str, port: int | None, *, can_fall_back: bool) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    requested_port = DEFAULT_PORT if port is None else port
    try:
        listener = socket.create_server((host, requested_port), family=family)
    except OSError as error:
        if port is None and can_fall_back:
            return _bind_socket(host, ANY_FREE_PORT, can_fall_back=False)
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
        raise SiteBindError(host, requested_port, cause) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _validate_public_url(url: str) -> None:
    with suppress(ValueError):
        parts = urlsplit(url)
        is_origin = url.rstrip("/") == f"{parts.scheme}://{parts.netloc}" and parts.scheme in ("http", "https")
        if is_origin and parts.hostname and parts.port != 0 and not set(parts.netloc) & set("@* "):
            return
    raise InvalidSiteUrlError(url)


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host == "localhost"


def _format_host(host: str) -> str:
    return f"[{host}]" if ":" in host else host
