"""Removes erased customer ids from the free text of an audit trail."""

import re
from collections.abc import Iterable
from typing import Any

from tillwise.storage.erasure.register import ErasureRegister

WORD = re.compile(r"(\w(?:[\w.@+-]*\w)?)")  # includes e-mail addresses, and ids such as C-17
REPLACEMENT = "[erased]"


def redact_reasons(events: Iterable[dict[str, Any]], register: ErasureRegister) -> bool:
    """Replace each word that is an erased id in the serialized events' reasons. Return whether there was any."""
    is_changed = False
    for event in events:
        parts = WORD.split(event["reason"])
        is_erased = register.match_ids(parts) | register.match_ids([part.lower() for part in parts])
        if is_erased.any():
            redacted_parts = [REPLACEMENT if erased else part for part, erased in zip(parts, is_erased, strict=True)]
            event["reason"] = "".join(redacted_parts)
            is_changed = True
    return is_changed
