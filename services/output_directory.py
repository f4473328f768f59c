"""Opens an output directory on behalf of a project."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tillwise.config.settings import Settings
from tillwise.runtime.secrets import export_secrets
from tillwise.storage import cleanup
from tillwise.storage.output_registry import record_output_directory


@contextmanager
def open_output_directory(settings: Settings, output_directory: Path, *, evict_first: bool = False) -> Iterator[None]:
    """Open an output directory's store, and record the directory so that `explain` and `forget` cover it.

    The inputs are read into that store, so this also provides their credentials from [secrets].

    Args:
        settings: The project's settings.
        output_directory: The settings' own, or the one given with `--out`.
        evict_first: Evict unused cache entries first, since a full disk may have stopped the last run.
    """
    export_secrets(settings.secrets)
    with cleanup.acquire_store(output_directory, settings.share_with, evict_first=evict_first):
        record_output_directory(settings.campaigns, output_directory, settings.share_with)
        yield
