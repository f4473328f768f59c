"""`tillwise forget`: erases customers from everything that Tillwise wrote."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import click

from tillwise.runtime.errors.erasure_errors import InexactIdError, InvalidRequestError
from tillwise.runtime.process import tune_process
lazy from tillwise.services.erasure.erase import erase_customers
lazy from tillwise.services.erasure.project import find_project
lazy from tillwise.services.erasure.request import ErasureRequest, prepare_request
lazy from tillwise.sources.user_tables import read_table

MAX_LISTED_IDS = 20
ACCEPT_SIMILAR_OPTION = "--accept-similar"


@click.command()
@click.argument("settings_file", metavar="CONFIG", type=click.Path(path_type=Path))
@click.argument("customer_ids", nargs=-1, metavar="CARD...")
@click.option("--from", "id_file", type=click.Path(path_type=Path), help="A table of more cards to forget.")
@click.option(
    "--out",
    "output_directories",
    multiple=True,
    type=click.Path(path_type=Path),
    help="Another output directory to clear.",
)
@click.option(
    ACCEPT_SIMILAR_OPTION,
    is_flag=True,
    help="If no customer has a CARD, erase the one whose card differs only in formatting, such as 007 for 7.",
)
@click.option("--yes", is_flag=True, help="Do not ask first.")
def forget(
    settings_file: Path,
    customer_ids: tuple[str, ...],
    id_file: Path | None,
    output_directories: tuple[Path, ...],
    accept_similar: bool,
    yes: bool,
) -> None:
    """Erase each CARD from the runs, caches, campaigns and logs of CONFIG, and keep it out of later runs.

    This cannot be undone. Your own files are never changed: those that still hold a card are named. Put -- before a
    CARD that starts with a hyphen.
    """
    tune_process()
    with _report_unfinished_erasure():
        file_ids = _read_ids(id_file) if id_file else []
        request = prepare_request(find_project(settings_file, output_directories), [*customer_ids, *file_ids])
    if request.substitutions:
        _confirm_substitutions(request.substitutions, is_accepted=accept_similar, can_prompt=not yes)
    _print_list("These spellings in your lists are erased too:", request.other_spellings, MAX_LISTED_IDS)
    _print_list("These similar cards are other customers, and are not erased:", request.spared_ids, MAX_LISTED_IDS)
    if not yes:
        _print_list("The directories to clear:", [path for path in request.project.directories if path.is_dir()])
        click.confirm(f"Erase {_format_card_count(request)} for good?", abort=True)
    with _report_unfinished_erasure():
        changed_files = erase_customers(request)
    _print_result(request, len(changed_files), id_file)


@contextmanager
def _report_unfinished_erasure() -> Iterator[None]:
    """Say that the erasure is unfinished after any failure or interrupt, which then propagates as usual."""
    try:
        yield
    except InvalidRequestError:
        raise
    except BaseException:
        click.echo(
            "The erasure is unfinished. Fix the cause below, and run forget again with the same cards.", err=True
        )
        raise


def _read_ids(id_file: Path) -> list[str]:
    return [customer_id for customer_id in read_table(id_file, {"customer": ()}).parse_ids("customer") if customer_id]


def _confirm_substitutions(substitutions: dict[str, str], *, is_accepted: bool, can_prompt: bool) -> None:
    """Require a confirmation of its own, which `--yes` does not give, before erasing an id that was not requested."""
    if not is_accepted and not can_prompt:
        similar_ids = {requested_id: [similar_id] for requested_id, similar_id in substitutions.items()}
        raise InexactIdError(similar_ids, ACCEPT_SIMILAR_OPTION)
    pairs = [f'"{requested_id}" matches "{similar_id}"' for requested_id, similar_id in substitutions.items()]
    _print_list("No customer has exactly these cards:", pairs)
    if not is_accepted:
        click.confirm("Is each match the same customer?", abort=True)


def _print_result(request: ErasureRequest, changed_file_count: int, id_file: Path | None) -> None:
    click.echo(
        f"Erased {_format_card_count(request)} from the cache and from {changed_file_count:,} other files, "
        "and from every later run."
    )
    user_files = [*request.user_files, id_file] if id_file else request.user_files
    _print_list("Your own files that still hold one, and were not touched:", user_files)
    _print_list("Also erased from these destinations:", request.project.list_destinations(is_database=True))
    _print_list(
        "These destinations may hold one from an earlier delivery. Erase it there too:",
        request.project.list_destinations(is_database=False),
    )
    _print_list("These could not be searched, and may hold one too:", request.unsearched_sources)
    _print_list(
        "These output directories were not found. If one is only moved or unmounted, run forget again with --out:",
        request.project.list_missing_output_directories(),
    )


def _format_card_count(request: ErasureRequest) -> str:
    card_count = len(request.requested_ids)
    return "1 card" if card_count == 1 else f"{card_count:,} cards"


def _print_list(heading: str, items: Sequence[object], limit: int | None = None) -> None:
    if not items:
        return
    lines = [heading, *map(str, items[:limit])]
    if limit is not None and len(items) > limit:
        lines.append(f"and {len(items) - limit:,} more")
    click.echo("\n  ".join(lines))
