"""Records which settings files a `serve` process is serving, and the address of its review site."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from tillwise.runtime.errors.server_errors import AlreadyServedError
from tillwise.server.home import get_home_directory

LOCK_TIMEOUT_SECONDS = 1  # `find_site_url` holds the lock for an instant


@contextmanager
def lock_settings_file(settings_file: Path) -> Iterator[None]:
    """Reject a second `serve` of the same settings, which would mark the first one's pending runs as Crashed."""
    try:
        held_lock = FileLock(_get_lock_file(settings_file), timeout=LOCK_TIMEOUT_SECONDS).acquire()
    except Timeout:
        raise AlreadyServedError(settings_file) from None
    with held_lock:
        yield


def record_site_url(settings_file: Path, url: str) -> None:
    """Store the address of the site that shows `settings_file`. It is valid while `lock_settings_file` is held."""
    _get_url_file(settings_file).write_text(url, encoding="utf-8")


def find_site_url(settings_file: Path) -> str | None:
    """Return the address of the site that shows an absolute `settings_file`, or None if it is not being served."""
    url_file = _get_url_file(settings_file)
    if not url_file.exists():
        return None
    with suppress(Timeout), FileLock(_get_lock_file(settings_file), blocking=False):
        return None
    return url_file.read_text(encoding="utf-8")


def _get_lock_file(settings_file: Path) -> Path:
    return get_home_directory() / "served" / hashlib.sha256(bytes(settings_file)).hexdigest()


def _get_url_file(settings_file: Path) -> Path:
    return _get_lock_file(settings_file).with_suffix(".url")
