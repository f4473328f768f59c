"""Opens the fsspec file system of a URL, with timeouts, and converts its failures to Tillwise's errors.

Each client library finds its own credentials, so none passes through the settings.
"""

import os
from collections.abc import Callable
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Any

lazy import asyncssh
lazy import fsspec
lazy from azure.core import exceptions as azure_errors
lazy from botocore import exceptions as botocore_errors
lazy from google.auth import exceptions as google_errors

from tillwise.config.locations import RemoteUrl
from tillwise.runtime.errors import TransientError, UserError
from tillwise.runtime.errors.connection_errors import (
    AccessDeniedError,
    MissingExtraError,
    UnreachableError,
    describe_cause,
)
from tillwise.sources.connections.retries import call_with_retries

TIMEOUT_SECONDS = 30  # without any response


@dataclass(frozen=True)
class Backend:
    """What one kind of file system needs.

    Attributes:
        extra: The extra that installs `module`.
        module: The fsspec implementation.
        has_atomic_upload: Whether a file appears only once it is complete, as in an object store.
        credentials_advice: Where the library looks for credentials.
        build_options: Returns the file system's arguments.
        get_access_errors: Returns the library's exceptions for missing or rejected credentials.
    """

    extra: str = ""
    module: str = "fsspec"
    has_atomic_upload: bool = False
    credentials_advice: str = "Check the credentials and the permissions."
    build_options: Callable[[], dict[str, Any]] = dict
    get_access_errors: Callable[[], tuple[type[Exception], ...]] = tuple


def _build_s3_options() -> dict[str, Any]:
    retries = {"total_max_attempts": 1}  # s3fs retries too, and the attempts would multiply
    return {"config_kwargs": {"read_timeout": TIMEOUT_SECONDS, "retries": retries}}


def _build_sftp_options() -> dict[str, Any]:
    return {
        "known_hosts": (),  # selects ~/.ssh/known_hosts. By default, sshfs accepts any host key
        "password": os.environ.get("SFTP_PASSWORD"),
        "connect_timeout": TIMEOUT_SECONDS,
        "keepalive_interval": TIMEOUT_SECONDS,
        "keepalive_count_max": 1,
    }


S3 = Backend(
    extra="s3",
    module="s3fs",
    has_atomic_upload=True,
    credentials_advice="Check AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE, and the bucket's policy.",
    build_options=_build_s3_options,
    get_access_errors=lambda: (
        botocore_errors.NoCredentialsError,
        botocore_errors.PartialCredentialsError,
        botocore_errors.ProfileNotFound,
    ),
)
GCS = Backend(
    extra="gcs",
    module="gcsfs",
    has_atomic_upload=True,
    credentials_advice="Check GOOGLE_APPLICATION_CREDENTIALS, and the bucket's permissions.",
    build_options=lambda: {"requests_timeout": TIMEOUT_SECONDS},
    get_access_errors=lambda: (google_errors.DefaultCredentialsError, google_errors.RefreshError),
)
AZURE = Backend(
    extra="azure",
    module="adlfs",
    has_atomic_upload=True,
    credentials_advice="Check AZURE_STORAGE_ACCOUNT_NAME and its key, or AZURE_STORAGE_CONNECTION_STRING.",
    build_options=lambda: {"connection_timeout": TIMEOUT_SECONDS, "read_timeout": TIMEOUT_SECONDS},
    get_access_errors=lambda: (azure_errors.ClientAuthenticationError,),
)
SFTP = Backend(
    extra="sftp",
    module="sshfs",
    credentials_advice="The host must be in ~/.ssh/known_hosts. Use an SSH key or agent, or set SFTP_PASSWORD.",
    build_options=_build_sftp_options,
    get_access_errors=lambda: (asyncssh.PermissionDenied, asyncssh.HostKeyNotVerifiable),
)
BACKENDS_BY_SCHEME = {
    **dict.fromkeys(("s3", "s3a"), S3),
    **dict.fromkeys(("gs", "gcs"), GCS),
    **dict.fromkeys(("az", "abfs", "abfss"), AZURE),
    **dict.fromkeys(("sftp", "ssh"), SFTP),
}


def get_backend(url: RemoteUrl) -> Backend:
    """Return the backend of `url`. Any other scheme that fsspec knows gets its default options."""
    return BACKENDS_BY_SCHEME.get(url.scheme, Backend())


def call_file_system[T](url: RemoteUrl, operation: Callable[[Any, str], T]) -> T:
    """Call `operation` with the file system of `url` and the path in it, and retry after a transient failure.

    Raises:
        FileNotFoundError: `operation` raised it.
        UserError: The extra is missing, the URL is invalid, or access is denied.
        TransientError: The last attempt failed too.
    """
    backend = get_backend(url)
    if find_spec(backend.module) is None:
        raise MissingExtraError(f"A URL that starts with {url.scheme}://", backend.extra)

    def call_once() -> T:
        try:
            return operation(*_open_file_system(url, backend))
        except FileNotFoundError, UserError, TransientError:
            raise
        except Exception as error:  # the libraries' network errors have no common base class
            if isinstance(error, (PermissionError, *backend.get_access_errors())):
                raise AccessDeniedError(url, error, backend.credentials_advice) from None
            fsspec.get_filesystem_class(url.scheme).clear_instance_cache()  # its connection may be closed
            raise UnreachableError(url, error) from None

    return call_with_retries(call_once)


def _open_file_system(url: RemoteUrl, backend: Backend) -> tuple[Any, str]:
    try:
        return fsspec.url_to_fs(str(url), **backend.build_options())
    except (ImportError, ValueError) as error:
        raise UserError(f"{url} cannot be opened: {describe_cause(error)}.") from None
