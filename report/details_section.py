"""Builds the appendix section for the analyst: all notes, the input files and the settings."""

import json
import re
from collections.abc import Iterator, Mapping
from datetime import date
from pathlib import Path
from typing import Any

from tillwise.config.locations import RemoteUrl
from tillwise.config.settings import Settings
from tillwise.report.blocks import Block, Notes, Preformatted, Section, Table
from tillwise.report.note_selection import render_for_page, select_health_notes
from tillwise.report.run_data import RunData
from tillwise.schemas.notes import Note

MAX_LISTED_FILES = 40
HASH_PREFIX_LENGTH = 16
# These may hold an id, a user name or a host.
REDACTED_KEYS = {"cards", "real_customers", "database", "query", "address", "url", "api_url"}
BARE_KEY_PATTERN = re.compile(r"[\w-]+", re.ASCII)  # a TOML key that needs no quotes


def build_details_section(run: RunData) -> Section:
    """Build the "Notes and settings" section."""
    blocks: list[Block] = []
    notes = _collect_notes(run)
    if notes:
        blocks.append(Notes("Notes from this run", render_for_page(notes)))
    blocks.append(_build_input_table(run.results.ledger.inputs))
    blocks.append(Preformatted("The settings", format_redacted_settings(run.results.settings)))
    return Section("details", "Notes and settings", "For the analyst who made this run.", blocks)


def format_redacted_settings(settings: Settings) -> str:
    """Format the settings as TOML, including defaults. Omit directories and values that may identify a customer."""
    values = settings.model_dump(exclude_none=True, exclude={"out", "campaigns"})
    return "\n".join(_format_toml_table(values, table_name="")).strip()


def _collect_notes(run: RunData) -> list[Note | str]:
    results = run.results
    campaign = results.campaign
    notes = [*results.ledger.notes, *select_health_notes(results)]
    if campaign is not None:
        notes += [
            campaign.level.reason,
            *campaign.notes,
            *run.build_campaign_text(campaign).describe_excluded_campaigns(),
        ]
    notes += [run.describe_missing_step(step) for step in results.skipped | results.failed]
    return notes


def _build_input_table(hashes_by_path: Mapping[str, str]) -> Table:
    rows = [(Path(path).name, digest[:HASH_PREFIX_LENGTH]) for path, digest in hashes_by_path.items()]
    caption = ""
    if len(rows) > MAX_LISTED_FILES:
        caption = f"The last {MAX_LISTED_FILES} of {len(rows):,}. summary.json lists them all."
    header = ("File", "SHA-256 begins")
    return Table(header, rows[-MAX_LISTED_FILES:], "The input files", caption, text_columns=(0, 1), is_collapsed=True)


def _format_toml_table(table: dict[str, Any], table_name: str) -> Iterator[str]:
    """Yield the lines of `table`, then those of its subtables. The root's `table_name` is empty."""
    values = {key: value for key, value in table.items() if not isinstance(value, dict) and value != ()}
    if table_name and values:
        yield f"\n[{table_name}]"
    for key, value in values.items():
        if key in REDACTED_KEYS:
            yield f"# {key}: not shown on this page"
        else:
            yield f"{_format_toml_key(key)} = {_format_toml_value(value)}"
    for key, value in table.items():
        if isinstance(value, dict):
            subtable_name = f"{table_name}.{_format_toml_key(key)}" if table_name else key
            yield from _format_toml_table(value, subtable_name)


def _format_toml_key(key: str) -> str:
    return key if BARE_KEY_PATTERN.fullmatch(key) else _format_toml_value(key)


def _format_toml_value(value: Any) -> str:
    if isinstance(value, tuple):
        return f"[{', '.join(map(_format_toml_value, value))}]"
    if isinstance(value, float):
        return f"{value:.15g}"
    if isinstance(value, date):
        return str(value)
    if isinstance(value, Path | RemoteUrl):
        value = value.name
    return json.dumps(value, ensure_ascii=False)
