"""Defines the reference by which tasks hand files to each other."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Ref[S]:
    """Points to a file in the artifact store: `Ref[Profile]` to a table of that schema, `Ref[bytes]` to any other file.

    Attributes:
        sha256: The hash of the file's content, which is also its name.
        schema: The name of the schema that the table was validated against.
    """

    sha256: str
    schema: str | None = None
