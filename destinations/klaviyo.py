"""Imports a campaign's contacts into a Klaviyo list, and reads whom Klaviyo may not contact.

It never subscribes anybody, since Klaviyo's bulk subscribe also removes unsubscribe and spam suppressions. An import is
an upsert, and a list is a set, so a batch that is submitted twice reaches nobody twice.
"""

import json
import math
import os
import re
import time
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from http import HTTPStatus
from importlib.util import find_spec
from typing import Any
from urllib.parse import parse_qs, urlsplit

import pandas as pd
lazy import urllib3
lazy from klaviyo_api import KlaviyoAPI
lazy from openapi_client import exceptions as sdk_errors

from tillwise.config.destinations import KlaviyoDestination
from tillwise.runtime.errors import TransientError, UserError
from tillwise.runtime.errors.connection_errors import MissingExtraError, UnreachableError
from tillwise.schemas.delivery import ImportJob, ImportProgress
from tillwise.sources.bounce_files import AddressType
from tillwise.sources.connections.retries import call_with_retries

REQUEST_TIMEOUT_SECONDS = 60.0
RATE_LIMIT_ATTEMPT_COUNT = 6  # the SDK waits as long as Retry-After says
JOB_TIMEOUT_SECONDS = 1800
POLL_INTERVAL_SECONDS = 2.0
MAX_BATCH_PROFILES = 10_000
MAX_BATCH_BYTES = 5_000_000
BATCH_FILL_RATIO = 0.8  # batches are assigned by a hash, so their sizes vary
MIN_FAILED_JOB_PROFILES = 10  # the addresses of a smaller job may all be invalid
PAGE_SIZE = 100
PROPERTY_PREFIX = "tillwise_"
IDENTIFIERS = {AddressType.EMAIL: "email", AddressType.PHONE: "phone_number"}
SUPPRESSED_FILTER = "greater-than(subscriptions.email.marketing.suppression.timestamp,2000-01-01T00:00:00Z)"
INVALID_ADDRESS_POINTER = r"/profiles/data/(\d+)/attributes/(?:email|phone_number)"

type Json = dict[str, Any]


class RejectedRequestError(UserError):
    """Klaviyo has rejected a request. Its response may quote an address, so that goes to the terminal only."""

    def __init__(self, label: str, status: int, body: str) -> None:
        super().__init__(f"{label} rejects a request (HTTP {status}).", [body])
        self.status = status
        self.body = body


class KlaviyoClient:
    """The account of one destination."""

    def __init__(self, name: str, destination: KlaviyoDestination) -> None:
        self._label = f"Klaviyo, under [destinations.{name}],"
        self._key_variable = destination.key_variable
        if find_spec("klaviyo_api") is None:
            raise MissingExtraError(self._label, "klaviyo")
        key = os.environ.get(destination.key_variable, "").strip()
        if not key or not key.isascii() or not key.isprintable():
            raise UserError(
                f"{self._label} needs a private API key. Put it in the environment variable "
                f"{destination.key_variable}, or name a Prefect Secret block for that variable under [secrets]."
            )
        options = {"USE_DICTIONARY_FOR_RESPONSE_DATA": True}
        api = KlaviyoAPI(
            key, max_retries=RATE_LIMIT_ATTEMPT_COUNT, test_host=destination.api_url or "", options=options
        )
        self._profiles = api.Profiles
        self._lists = api.Lists

    def list_refusals(self, address_type: AddressType) -> set[str]:
        """Return the addresses that are unsubscribed or suppressed, in lower case."""
        # Klaviyo can filter by e-mail suppression only, so the phone numbers take a pass over all profiles.
        is_email = address_type is AddressType.EMAIL
        parameters = {"filter": SUPPRESSED_FILTER} if is_email else {}
        channel = "email" if is_email else "sms"
        addresses = set()
        for profile in self._iterate_pages(
            self._profiles.get_profiles, additional_fields_profile=["subscriptions"], **parameters
        ):
            attributes = profile["attributes"]
            marketing = ((attributes.get("subscriptions") or {}).get(channel) or {}).get("marketing") or {}
            is_suppressed = marketing.get(f"can_receive_{channel}_marketing") is False
            address = attributes.get(IDENTIFIERS[address_type])
            if address and (is_suppressed or marketing.get("consent") == "UNSUBSCRIBED"):
                addresses.add(address.lower())
        return addresses

    def import_profiles(
        self,
        list_name: str,
        profiles: Mapping[str, Json],
        progress: ImportProgress | None,
        save_progress: Callable[[ImportProgress], None],
        report_rejections: Callable[[set[str]], None],
    ) -> int:
        """Add `profiles` to a list, wait until Klaviyo has processed them, and return how many it rejected.

        Args:
            list_name: The list is created if it is missing.
            profiles: The result of `build_profiles`.
            progress: The last that an interrupted call saved. Its jobs are awaited, and not submitted again.
            save_progress: Called before the first job, and after each.
            report_rejections: Called with rejected addresses, before any progress that would hide them is saved.
        """
        if progress is None:
            progress = ImportProgress(list_id=self._ensure_list(list_name), batch_count=_count_batches(profiles))
            save_progress(progress)
        batches: dict[int, list[Json]] = {}
        for address, profile in profiles.items():  # an opt-out between two attempts moves nobody else to another batch
            batches.setdefault(zlib.crc32(address.encode()) % progress.batch_count, []).append(profile)

        jobs = dict(progress.jobs)
        for index, batch in sorted(batches.items()):
            if index not in jobs or not self._is_job_alive(jobs[index].job_id):
                jobs[index] = self._submit_batch(batch, progress.list_id, report_rejections)
                save_progress(progress.model_copy(update={"jobs": dict(jobs)}))
        rejected_count = 0
        for index in sorted(batches):
            job = jobs[index]
            failed_count = self._wait_for_job(job.job_id)["failed_count"]
            if failed_count:
                report_rejections(self._list_rejected_addresses(job.job_id))
            rejected_count += job.invalid_count + (failed_count or 0)
        return rejected_count

    def _submit_batch(
        self, profiles: list[Json], list_id: str, report_rejections: Callable[[set[str]], None]
    ) -> ImportJob:
        """One address that Klaviyo finds malformed fails the whole request, which is then repeated without it."""
        remaining = profiles
        while True:
            try:
                job_id = self._submit_job(remaining, list_id)
                break
            except RejectedRequestError as error:
                invalid_indices = set(map(int, re.findall(INVALID_ADDRESS_POINTER, error.body)))
                valid = [profile for index, profile in enumerate(remaining) if index not in invalid_indices]
                if len(valid) in (0, len(remaining)):
                    raise
                remaining = valid
        report_rejections(_get_addresses(profiles) - _get_addresses(remaining))
        return ImportJob(job_id=job_id, invalid_count=len(profiles) - len(remaining))

    def _ensure_list(self, name: str) -> str:
        name_filter = f"equals(name,{json.dumps(name, ensure_ascii=False)})"

        def find_or_create_list() -> str:  # retried as a whole, so that a lost response cannot cause a second list
            matches = self._send_request(self._lists.get_lists, filter=name_filter)["data"]
            if matches:
                return matches[0]["id"]
            query = {"data": {"type": "list", "attributes": {"name": name}}}
            return self._send_request(self._lists.create_list, list_create_query=query)["data"]["id"]

        return call_with_retries(find_or_create_list)

    def _submit_job(self, profiles: list[Json], list_id: str) -> str:
        job = {
            "type": "profile-bulk-import-job",
            "attributes": {"profiles": {"data": profiles}},
            "relationships": {"lists": {"data": [{"type": "list", "id": list_id}]}},
        }
        response = self._request(self._profiles.bulk_import_profiles, profile_import_job_create_query={"data": job})
        return response["data"]["id"]

    def _get_job(self, job_id: str) -> Json:
        return self._request(self._profiles.get_bulk_import_profiles_job, job_id=job_id)["data"]["attributes"]

    def _is_job_alive(self, job_id: str) -> bool:
        try:
            job = self._get_job(job_id)
        except RejectedRequestError as error:
            if error.status != HTTPStatus.NOT_FOUND:  # a job's record expires
                raise
            return False
        return job["status"] != "cancelled" and not _has_failed_entirely(job)

    def _wait_for_job(self, job_id: str) -> Json:
        deadline = time.monotonic() + JOB_TIMEOUT_SECONDS
        while time.monotonic() < deadline:
            job = self._get_job(job_id)
            if _has_failed_entirely(job):
                raise UserError(
                    f"{self._label} has rejected all {job['failed_count']:,} profiles of an import, so they are not "
                    "recorded as bounces. Look up the cause in Klaviyo's import history, and deliver again."
                )
            if job["status"] == "complete":
                return job
            if job["status"] == "cancelled":
                raise UserError(f"{self._label} has cancelled an import. To submit it again, deliver again.")
            time.sleep(POLL_INTERVAL_SECONDS)
        raise TransientError(
            f"{self._label} has not finished the import within {JOB_TIMEOUT_SECONDS} s. Deliver again to keep waiting."
        )

    def _list_rejected_addresses(self, job_id: str) -> set[str]:
        errors = self._iterate_pages(self._profiles.get_errors_for_bulk_import_profiles_job, id=job_id)
        return _get_addresses(error["attributes"].get("original_payload") or {} for error in errors)

    def _iterate_pages(self, endpoint: Callable[..., Json], **parameters: Any) -> Iterator[Json]:
        while True:
            page = self._request(endpoint, page_size=PAGE_SIZE, **parameters)
            yield from page["data"]
            next_url = (page.get("links") or {}).get("next")
            if not next_url:
                return
            [parameters["page_cursor"]] = parse_qs(urlsplit(next_url).query)["page[cursor]"]

    def _request(self, endpoint: Callable[..., Json], **parameters: Any) -> Json:
        return call_with_retries(lambda: self._send_request(endpoint, **parameters))

    def _send_request(self, endpoint: Callable[..., Json], **parameters: Any) -> Json:
        """The SDK has no default timeout, and its errors quote the response, which may hold an address."""
        try:
            return endpoint(**parameters, _request_timeout=REQUEST_TIMEOUT_SECONDS)
        except urllib3.exceptions.HTTPError as error:
            raise UnreachableError(self._label, getattr(error, "reason", None) or error) from None
        except sdk_errors.ApiException as error:
            status = error.status
            if status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
                raise UserError(
                    f"{self._label} rejects the key in {self._key_variable} (HTTP {status}). "
                    "It needs full access to profiles and lists."
                ) from None
            if not status or status == HTTPStatus.TOO_MANY_REQUESTS or status >= HTTPStatus.INTERNAL_SERVER_ERROR:
                raise TransientError(f"{self._label} is unavailable or over its rate limit (HTTP {status}).") from None
            raise RejectedRequestError(self._label, status, str(error.body)) from None


def build_profiles(properties: pd.DataFrame, addresses: pd.DataFrame) -> dict[str, Json]:
    """Return each contact's profile, by its address.

    Args:
        properties: A text column for each property. A null would keep an earlier campaign's value, so it is sent empty.
        addresses: The same rows, with a column for each `AddressType`, of which exactly one is filled.
    """
    records = properties.fillna("").add_prefix(PROPERTY_PREFIX).to_dict("index")
    profiles = {}
    for address_type in addresses:
        for index, address in addresses[address_type].dropna().items():
            attributes = {IDENTIFIERS[address_type]: address, "properties": records[index]}
            profiles[address] = {"type": "profile", "attributes": attributes}
    return profiles


def _has_failed_entirely(job: Json) -> bool:
    """Return whether every profile of a job has failed, which points to the account and not to the addresses."""
    failed_count = job.get("failed_count") or 0
    return failed_count >= MIN_FAILED_JOB_PROFILES and failed_count == job.get("total_count")


def _get_addresses(profiles: Iterable[Json]) -> set[str]:
    """Return the addresses of profiles, or of their `attributes` alone."""
    attributes = (profile.get("attributes", profile) for profile in profiles)
    return {values[key].lower() for values in attributes for key in IDENTIFIERS.values() if values.get(key)}


def _count_batches(profiles: Mapping[str, Json]) -> int:
    byte_count = len(json.dumps(list(profiles.values())))
    load = max(len(profiles) / MAX_BATCH_PROFILES, byte_count / MAX_BATCH_BYTES)
    return math.ceil(load / BATCH_FILL_RATIO)
