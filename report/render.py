"""Renders a `Page` as one self-contained HTML file, whose content security policy forbids loading anything else."""

import base64
import gzip
import hashlib
from functools import cache
from importlib.metadata import distribution
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from pydantic_core import to_json

from tillwise.config.version import VERSION
from tillwise.report.blocks import Page

ASSETS_DIRECTORY = Path(__file__).parent / "assets"
SCRIPT_FILES = ("charts.js", "what-if.js", "map.js", "start.js")  # concatenated into one scope


def render_page(page: Page) -> str:
    """Return the HTML of `page`, with its styles, scripts and plotly.js inlined."""
    script = "\n".join(_read_asset(name) for name in SCRIPT_FILES)
    library, library_hash = _load_plotly()
    template = create_template_environment().get_template("page.html")
    return template.render(
        page=page,
        header=page.header,
        version=VERSION,
        style=_read_asset("page.css"),
        script=script,
        script_hashes=(_hash_script(script.encode()), library_hash),
        content=serialize_content(page),
        library=library,
    )


def serialize_content(page: Page) -> str:
    """Return the scripts' input as JSON. "<" is escaped, so that no value can close the script element."""
    content = {
        "figures": {chart.name: chart.figure for chart in page.charts},
        "explorers": {explorer.macro_name: explorer.state for explorer in page.explorers},
    }
    return to_json(content, inf_nan_mode="null").decode().replace("<", "\\u003c")


def get_plotly_file() -> Path:
    """Return the path of plotly.js, without importing its package."""
    return Path(str(distribution("plotly").locate_file("plotly/package_data/plotly.min.js")))


def _read_asset(name: str) -> str:
    return (ASSETS_DIRECTORY / name).read_text(encoding="utf-8")


@cache
def create_template_environment(*extra_directories: Path) -> Environment:
    """Return the environment of the report's templates, and of those in `extra_directories`."""
    loader = FileSystemLoader([*extra_directories, ASSETS_DIRECTORY])
    return Environment(loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)


@cache
def _load_plotly() -> tuple[str, str]:
    """Return plotly.js as base64 of gzip, which is under half its size, and its hash."""
    source = get_plotly_file().read_bytes()
    compressed = gzip.compress(source, compresslevel=1, mtime=0)
    return base64.b64encode(compressed).decode(), _hash_script(source)


def _hash_script(script: bytes) -> str:
    """Return the base64 SHA-256 by which the content security policy allows `script`."""
    return base64.b64encode(hashlib.sha256(script).digest()).decode()
