"""Serves the styles and scripts. All are installed with Tillwise, so a page loads nothing from elsewhere."""

from http import HTTPStatus
from pathlib import Path

from fastapi import APIRouter, HTTPException
from fastapi.responses import FileResponse

from tillwise.report.render import ASSETS_DIRECTORY, get_plotly_file

STATIC_DIRECTORY = Path(__file__).parent.parent / "static"
ASSET_FILES = {
    "page.css": ASSETS_DIRECTORY / "page.css",
    "charts.js": ASSETS_DIRECTORY / "charts.js",
    "plotly.js": get_plotly_file(),
    "site.css": STATIC_DIRECTORY / "site.css",
    "site.js": STATIC_DIRECTORY / "site.js",
}
MEDIA_TYPES = {".css": "text/css", ".js": "text/javascript"}  # Windows's registry may name others
CACHE_HEADERS = {"Cache-Control": "max-age=86400"}  # the URLs carry the version

router = APIRouter()


@router.get("/static/{file_name}")
def get_asset(file_name: str) -> FileResponse:
    if file_name not in ASSET_FILES:
        raise HTTPException(HTTPStatus.NOT_FOUND)
    path = ASSET_FILES[file_name]
    return FileResponse(path, headers=CACHE_HEADERS, media_type=MEDIA_TYPES[path.suffix])
