"""Resolves the ids of an erasure request against a project's customers. It changes nothing."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, compress
from pathlib import Path

import pyarrow as pa

from tillwise.analysis.ledger.text import is_blank
from tillwise.config.settings import Settings
from tillwise.runtime.errors.erasure_errors import InexactIdError, InvalidRequestError
from tillwise.runtime.secrets import export_secrets
from tillwise.schemas.summary import SUMMARY_FILE_NAME
from tillwise.services.erasure.clearing import CAMPAIGN_TABLES
from tillwise.services.erasure.customer_search import (
    build_unknown_customer_error,
    find_similar_ids,
    merge_ids,
    read_stored_ids,
)
from tillwise.services.erasure.project import Project
from tillwise.sources.cells.ids import clean_ids
from tillwise.sources.id_search import list_ids_in_file, list_ids_in_inputs
from tillwise.storage import campaign_repository
from tillwise.storage.audit_trail import DECISIONS_FILE
from tillwise.storage.delivery_receipts import DELIVERIES_DIRECTORY
from tillwise.storage.erasure.register import REGISTER_FILE, ErasureRegister, read_register
from tillwise.storage.holdout import HOLDOUT_FILE
from tillwise.storage.layout import CHECK_DIRECTORY, ERROR_LOG
from tillwise.storage.outputs import OUTPUTS
from tillwise.storage.run_repository import LATEST_FILE

GENERATED_FILES = {
    *OUTPUTS,
    SUMMARY_FILE_NAME,
    *CAMPAIGN_TABLES,
    *campaign_repository.COUPON_FILES,
    campaign_repository.RECORD_FILE,
    campaign_repository.REDEEMED_FILE,
    campaign_repository.MEASUREMENT_FILE,
}
GENERATED_TOP_LEVEL_FILES = {REGISTER_FILE, ERROR_LOG, LATEST_FILE, HOLDOUT_FILE, DECISIONS_FILE}

type IdsBySource = dict[Path | str, pa.Array | None]
"""The ids in each of the user's files or databases, or None where it could not be searched."""


@dataclass(frozen=True)
class ErasureRequest:
    """An erasure that is ready to be carried out, once the user has confirmed any `substitutions`.

    Attributes:
        project: Where to erase.
        requested_ids: The distinct ids that the user gave, cleaned.
        substitutions: Maps each requested id that no customer has to the one customer with a similar id.
        other_spellings: Similar ids in the user's opt-out and audience lists that match no other customer. They are
            erased too.
        spared_ids: Other customers' similar ids, which are not erased.
        register: The project's register, with the erased ids added.
        matcher: The same, but it also matches any formatting of an id that no spared id resembles. That finds the rows
            of a CSV file from which a spreadsheet has dropped leading zeros. It is never stored.
        user_files: The user's files that hold an erased id.
        unsearched_sources: The user's files and databases that could not be searched.
    """

    project: Project
    requested_ids: list[str]
    substitutions: dict[str, str]
    other_spellings: list[str]
    spared_ids: list[str]
    register: ErasureRegister
    matcher: ErasureRegister
    user_files: list[Path | str]
    unsearched_sources: list[str]


def prepare_request(project: Project, customer_ids: Sequence[str]) -> ErasureRequest:
    """Find the customers that `customer_ids` identify. An exact match, or an id that is already erased, wins.

    Raises:
        InvalidRequestError: There is no id, or one is empty.
        UnknownCustomerError: An id is nowhere in the project, and was never erased.
        InexactIdError: An id has no exact match and several similar ones.
    """
    requested_ids = _clean_requested_ids(customer_ids)
    old_register = read_register(*project.directories)
    customer_sources, list_sources = _search_inputs(project)
    added_sources: IdsBySource = {path: list_ids_in_file(path) for path in _iterate_added_files(project)}
    known_customers = merge_ids([_merge_sources(customer_sources), read_stored_ids(project)])
    listed_ids = _merge_sources(list_sources)

    similar_customers = find_similar_ids(requested_ids, known_customers)
    is_new = ~old_register.match_ids(requested_ids)
    inexact_matches = {
        customer_id: _drop_registered(similar_customers[customer_id], old_register)
        for customer_id in compress(requested_ids, is_new)
        if customer_id not in similar_customers[customer_id]
    }
    unmatched_ids = [customer_id for customer_id in inexact_matches if not similar_customers[customer_id]]
    if unmatched_ids:
        _validate_ids_exist(unmatched_ids, merge_ids([known_customers, listed_ids, _merge_sources(added_sources)]))
    substitutions = _select_substitutions(inexact_matches)

    erased_ids = sorted({*requested_ids, *substitutions.values()})
    spared_ids = _find_spared_ids(erased_ids, known_customers, old_register.add_ids(erased_ids))
    unambiguous_ids = [customer_id for customer_id in erased_ids if customer_id not in spared_ids]
    loose_matcher = ErasureRegister().add_loose_ids(unambiguous_ids)
    spellings = set(listed_ids.filter(loose_matcher.match_ids(listed_ids)).to_pylist())
    other_spellings = sorted(spellings.difference(erased_ids))
    register = old_register.add_ids([*erased_ids, *other_spellings], spared_ids)

    sources = added_sources | list_sources | customer_sources
    request_matcher = loose_matcher.add_ids(erased_ids)
    return ErasureRequest(
        project=project,
        requested_ids=requested_ids,
        substitutions=substitutions,
        other_spellings=other_spellings,
        spared_ids=sorted(set(chain(*spared_ids.values()))),
        register=register,
        matcher=register.add_loose_ids(unambiguous_ids),
        user_files=[
            source for source, ids in sources.items() if ids is not None and request_matcher.match_ids(ids).any()
        ],
        unsearched_sources=[str(source) for source, ids in sources.items() if ids is None],
    )


def _clean_requested_ids(customer_ids: Sequence[str]) -> list[str]:
    cleaned_ids = clean_ids(pa.array(customer_ids, pa.string())).unique()
    if not len(cleaned_ids) or is_blank(cleaned_ids).any():
        raise InvalidRequestError("Name the cards to forget. None may be empty.")
    return cleaned_ids.to_pylist()


def _validate_ids_exist(customer_ids: Sequence[str], known_ids: pa.Array) -> None:
    similar_ids = find_similar_ids(customer_ids, known_ids)
    unknown_ids = [customer_id for customer_id in customer_ids if not similar_ids[customer_id]]
    if unknown_ids:
        raise build_unknown_customer_error(unknown_ids, known_ids)


def _select_substitutions(inexact_matches: dict[str, list[str]]) -> dict[str, str]:
    ambiguous_matches = {customer_id: matches for customer_id, matches in inexact_matches.items() if len(matches) > 1}
    if ambiguous_matches:
        raise InexactIdError(ambiguous_matches)
    return {customer_id: matches[0] for customer_id, matches in inexact_matches.items() if matches}


def _find_spared_ids(
    erased_ids: Sequence[str], known_customers: pa.Array, register: ErasureRegister
) -> dict[str, list[str]]:
    """Map erased ids to the similar ids of the customers who remain. Ids without any are omitted."""
    similar_customers = find_similar_ids(erased_ids, known_customers)
    candidates = list(chain(*similar_customers.values()))
    remaining_ids = set(_drop_registered(candidates, register))
    return {
        customer_id: sorted(remaining_ids.intersection(similar_ids))
        for customer_id, similar_ids in similar_customers.items()
        if not remaining_ids.isdisjoint(similar_ids)
    }


def _drop_registered(customer_ids: Sequence[str], register: ErasureRegister) -> list[str]:
    return list(compress(customer_ids, ~register.match_ids(customer_ids)))


def _search_inputs(project: Project) -> tuple[IdsBySource, IdsBySource]:
    """Return the ids of the sales and customer tables, and those of the lists that only refer to customers."""
    customer_sources: IdsBySource = {}
    list_sources: IdsBySource = {}
    for settings_file, settings in project.settings.items():
        export_secrets(settings.secrets)
        customer_sources |= list_ids_in_inputs(settings_file, _remove_lists(settings), customer_sources.keys())
        list_sources[settings_file] = customer_sources.pop(settings_file)
    for settings_file, settings in project.settings.items():
        list_sources |= list_ids_in_inputs(settings_file, settings, customer_sources.keys() | list_sources.keys())
    return customer_sources, list_sources


def _remove_lists(settings: Settings) -> Settings:
    exclude = settings.exclude.model_copy(update={"do_not_contact": None})
    return settings.model_copy(update={"exclude": exclude, "audience": None})


def _merge_sources(sources: IdsBySource) -> pa.Array:
    return merge_ids(ids for ids in sources.values() if ids is not None)


def _iterate_added_files(project: Project) -> Iterator[Path]:
    """Yield the files that the user has put among the runs and the campaigns."""
    paths = [
        path
        for directory in project.directories
        for path in directory.glob("*")
        if path.name not in GENERATED_TOP_LEVEL_FILES
    ]
    check_directories = [directory / CHECK_DIRECTORY for directory in project.output_directories]
    for directory in (*project.list_run_directories(), *check_directories, *project.list_campaign_directories()):
        paths += [
            path for path in directory.rglob("*") if path.relative_to(directory).as_posix() not in GENERATED_FILES
        ]
    files = (path for path in paths if path.is_file() and not path.name.startswith("."))
    return (path for path in files if not path.match(f"{DELIVERIES_DIRECTORY}/*.json"))
