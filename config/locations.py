"""Defines the types of the settings that locate data: a path or an fsspec URL, and a database URL."""

import re
from pathlib import Path, PurePosixPath
from typing import Annotated, Any, Self

from pydantic import AfterValidator, Discriminator, GetCoreSchemaHandler, Tag, ValidationInfo
from pydantic_core import CoreSchema, core_schema

from tillwise.config.base import UserPath, resolve_user_path

URL_PATTERN = re.compile(r"[A-Za-z][A-Za-z\d+.-]+://")  # a scheme of one letter would be a Windows drive
CREDENTIAL_PATTERN = re.compile(
    r"://[^/]*:.*@|password\s*="
    r"|[?&](?!sslkey=|client_option\.jwt_private_key=)"  # these two hold the path of a key file
    r"[\w.-]*(sig|signature|token|secret|credentials?|key|pkcs8_value|pwd)=",
    re.IGNORECASE,
)
FILE_DATABASE_SCHEMES = ("sqlite", "duckdb")
SERVER_DATABASE_SCHEMES = ("postgresql", "postgres", "snowflake", "bigquery")
PASSWORD_VARIABLES = {"postgresql": "PGPASSWORD", "postgres": "PGPASSWORD", "snowflake": "SNOWFLAKE_PASSWORD"}


class RemoteUrl(str):
    """An fsspec URL without credentials. It has the read-only properties of a path that name a file."""

    __slots__ = ()

    @classmethod
    def parse(cls, text: str) -> Self:
        """Validate `text`, and put its scheme in lower case."""
        if CREDENTIAL_PATTERN.search(text):
            raise ValueError("take the password or token out of the URL, and put it in an environment variable")
        scheme, _, remainder = text.partition("://")
        return cls(f"{scheme.lower()}://{remainder}")

    @classmethod
    def __get_pydantic_core_schema__(cls, source: Any, handler: GetCoreSchemaHandler) -> CoreSchema:
        return core_schema.no_info_after_validator_function(cls.parse, core_schema.str_schema())

    @property
    def scheme(self) -> str:
        return self.partition("://")[0]

    @property
    def name(self) -> str:
        return PurePosixPath(self).name

    @property
    def suffixes(self) -> list[str]:
        return PurePosixPath(self).suffixes


type Location = Path | RemoteUrl


def parse_location(text: str) -> Location:
    """Return a command's argument as a URL or a path.

    >>> parse_location("S3://shop/sales/"), parse_location("sales").name
    ('s3://shop/sales/', 'sales')
    """
    return RemoteUrl.parse(text) if URL_PATTERN.match(text) else Path(text)


def _get_location_tag(value: Any) -> str:
    return "<url>" if isinstance(value, str) and URL_PATTERN.match(value) else "<path>"


def _validate_database_url(url: str, info: ValidationInfo) -> str:
    """Reject credentials and unknown schemes, and make the path of a database file absolute."""
    scheme, _, remainder = url.partition("://")
    if CREDENTIAL_PATTERN.search(url):
        variable = PASSWORD_VARIABLES.get(scheme, "that the driver reads")
        raise ValueError(f"take the password out, and put it in the environment variable {variable}")
    if scheme in SERVER_DATABASE_SCHEMES and remainder:
        return url
    if scheme in FILE_DATABASE_SCHEMES and re.match("/.", remainder):
        path = resolve_user_path(Path(remainder[1:]), info)
        return f"{scheme}:///{path.as_posix()}"
    raise ValueError(
        'write a URL such as "postgresql://analyst@db.example.com/shop" or "sqlite:///shop.db". '
        "The other schemes are duckdb, snowflake and bigquery"
    )


UserLocation = Annotated[
    Annotated[RemoteUrl, Tag("<url>")] | Annotated[UserPath, Tag("<path>")], Discriminator(_get_location_tag)
]
"""An fsspec URL, or a path that is relative to the settings file."""

DatabaseUrl = Annotated[str, AfterValidator(_validate_database_url)]
"""A URL whose scheme selects the ADBC driver. A database file follows a third slash, as in `sqlite:////srv/shop.db`."""
