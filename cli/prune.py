"""`tillwise prune`: frees disk space in an output directory."""

from pathlib import Path

import click

from tillwise.cli.runs import resolve_output_directory
from tillwise.storage.layout import CACHE_DIRECTORY
lazy from tillwise.storage import cleanup

MAX_AGE_DAYS = 36_500
BYTES_PER_MEGABYTE = 1e6


@click.command()
@click.argument("settings_file", metavar="[CONFIG]", type=click.Path(path_type=Path), default="tillwise.toml")
@click.option("--out", type=click.Path(path_type=Path), help="The output directory, if not the one in the settings.")
@click.option("--keep", type=click.IntRange(1), metavar="N", help="Remove all but the newest N runs.")
@click.option("--older-than", type=click.IntRange(0, MAX_AGE_DAYS), metavar="DAYS", help="Remove runs older than this.")
@click.option("--cache", "empty_cache", is_flag=True, help="Empty the cache: the next run computes everything.")
@click.option("--dry-run", is_flag=True, help="Only say what would be removed.")
def prune(
    settings_file: Path, out: Path | None, keep: int | None, older_than: int | None, empty_cache: bool, dry_run: bool
) -> None:
    """Remove old runs of CONFIG, by number or age. Given both limits, a run is removed only if it exceeds both.

    The last successful run, each settings file's last successful list and every campaign are always kept.
    """
    if keep is None and older_than is None and not empty_cache:
        raise click.UsageError("Say what to remove: --keep N, --older-than DAYS or --cache.")
    output_directory = resolve_output_directory(settings_file, out)
    old_runs = cleanup.list_old_runs(output_directory, keep=keep, older_than_days=older_than)
    cache_directory = output_directory / CACHE_DIRECTORY
    should_empty_cache = empty_cache and cache_directory.is_dir()
    if dry_run:
        for run_directory in old_runs:
            click.echo(f"Would remove {run_directory}")
        if should_empty_cache:
            click.echo(f"Would empty {cache_directory}")
        click.echo("Nothing was removed.")
        return
    freed_bytes = 0
    for run_directory in old_runs:
        freed_bytes += cleanup.delete_run(run_directory)
        click.echo(f"Removed {run_directory}")
    if should_empty_cache:
        freed_bytes += _empty_cache(cache_directory)
        click.echo(f"Emptied {cache_directory}")
    click.echo(f"Freed {freed_bytes / BYTES_PER_MEGABYTE:,.1f} MB.")


def _empty_cache(cache_directory: Path) -> int:
    freed_bytes = cleanup.evict_unused_entries(cache_directory, retained_run_count=0)
    if freed_bytes is None:
        raise click.ClickException(f"A run is using {cache_directory}. Try again when it has finished.")
    return freed_bytes
