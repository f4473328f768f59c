"""Holds the state of a running site, and resolves the names in a URL to its projects, runs and campaigns.

A name is only ever compared with a directory listing. It is never joined to a path, so it cannot leave the project.
"""

import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from http import HTTPStatus
from pathlib import Path
from typing import Annotated

from fastapi import Depends, HTTPException, Request
from itsdangerous import BadSignature, URLSafeTimedSerializer

from tillwise.config.settings import Settings, load_settings
from tillwise.report import site_urls
from tillwise.runtime.errors import InternalError, TransientError, UserError
from tillwise.services.run_lifecycle import log_traceback
from tillwise.storage.campaign_repository import iterate_campaign_directories
from tillwise.storage.directories import restrict_new_files
from tillwise.storage.layout import ERROR_LOG
from tillwise.storage.run_repository import PastRun, list_run_directories, read_run
from tillwise.web.accounts import AccountStore
from tillwise.web.sign_in_limits import SignInLimiter

SETUP_TOKEN_LIFETIME = timedelta(hours=1)


@dataclass(frozen=True)
class Project:
    """One served settings file. Its settings are read on every request, so an edit applies at once."""

    settings_file: Path
    title: str
    mutex: threading.Lock = field(default_factory=threading.Lock)  # a second click waits for the first

    @property
    def path(self) -> str:
        return site_urls.get_project_path(self.settings_file)

    def get_draft_path(self, run_name: str) -> str:
        return site_urls.get_draft_path(self.settings_file, run_name)

    def get_campaign_path(self, campaign_name: str) -> str:
        return site_urls.get_campaign_path(self.settings_file, campaign_name)

    def load_settings(self) -> Settings:
        return load_settings(self.settings_file, for_campaign=False)

    def iterate_runs(self, run_name: str | None = None) -> Iterator[tuple[Path, PastRun]]:
        """Yield the readable runs of this settings file, newest first, or only the one called `run_name`."""
        output_directory = self.load_settings().out.resolve()
        for directory in list_run_directories(output_directory):
            if run_name in (None, directory.name):
                run = read_run(directory)
                if run is not None and run.uses_settings_file(self.settings_file, output_directory):
                    yield directory, run


class Site:
    """The served projects, by the key in their URLs, and what controls access to them."""

    def __init__(self, settings_files: Sequence[Path], accounts: AccountStore) -> None:
        self.projects = _create_projects([path.resolve() for path in settings_files])
        self.accounts = accounts
        self.secret_key = accounts.read_secret_key()
        self.sign_in_limiter = SignInLimiter()
        self._setup_serializer = URLSafeTimedSerializer(self.secret_key, salt="setup")

    def create_setup_token(self) -> str:
        """Return a token that allows its holder to create the first account."""
        return self._setup_serializer.dumps(None)

    def is_valid_setup_token(self, token: str) -> bool:
        try:
            self._setup_serializer.loads(token, max_age=int(SETUP_TOKEN_LIFETIME.total_seconds()))
        except BadSignature:
            return False
        return True


def get_site(request: Request) -> Site:
    return request.app.state.site


SiteParameter = Annotated[Site, Depends(get_site)]


def open_project(project_key: str, site: SiteParameter) -> Iterator[Project]:
    """Yield the project. A bug's message may quote an id, so it goes only to the log that `forget` deletes."""
    if project_key not in site.projects:
        raise HTTPException(HTTPStatus.NOT_FOUND, "This site does not serve that settings file.")
    project = site.projects[project_key]
    try:
        yield project
    except HTTPException, UserError, TransientError, OSError:
        raise
    except Exception as error:
        settings = project.load_settings()
        with restrict_new_files(settings.share_with):
            log_traceback(settings.out, error)
        raise InternalError(f"Tillwise failed. See {ERROR_LOG} in the output directory.") from None


ProjectParameter = Annotated[Project, Depends(open_project)]


def find_run_directory(run_name: str, project: ProjectParameter) -> Path:
    for directory, _ in project.iterate_runs(run_name):
        return directory
    raise HTTPException(HTTPStatus.NOT_FOUND, "There is no such run. An old one may have been pruned.")


def find_campaign_directory(campaign_name: str, project: ProjectParameter) -> Path:
    for directory in iterate_campaign_directories(project.load_settings().campaigns):
        if directory.name == campaign_name:
            return directory
    raise HTTPException(HTTPStatus.NOT_FOUND, "There is no such campaign.")


RunDirectoryParameter = Annotated[Path, Depends(find_run_directory)]
CampaignDirectoryParameter = Annotated[Path, Depends(find_campaign_directory)]


def find_file(directory: Path, file_name: str) -> Path:
    """Return a file of a run or a campaign, unless it is missing or is a link that leads out of `directory`."""
    path = (directory / file_name).resolve()
    if not path.is_file() or not path.is_relative_to(directory.resolve()):
        raise HTTPException(HTTPStatus.NOT_FOUND, f"{directory.name} has no {file_name}.")
    return path


def _create_projects(settings_files: Sequence[Path]) -> dict[str, Project]:
    """Title each project with its `shop`, and add the file's name where that is not unique."""
    shop_names = [_read_shop_name(path) for path in settings_files]
    projects = {}
    for path, shop_name in zip(settings_files, shop_names, strict=True):
        title = shop_name
        if shop_names.count(shop_name) > 1:
            title += f" ({path.parent.name}/{path.name})"
        projects[site_urls.compute_project_key(path)] = Project(path, title)
    return projects


def _read_shop_name(settings_file: Path) -> str:
    try:
        shop_name = load_settings(settings_file, for_campaign=False).shop
    except UserError:  # the project's pages show the error
        shop_name = None
    return shop_name or settings_file.parent.name
