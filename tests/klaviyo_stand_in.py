"""A loopback stand-in for the parts of Klaviyo's API, revision 2026-10-15, that delivery uses."""

import json
import re
import threading
import time
from contextlib import contextmanager
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlencode, urlsplit

MAX_JOB_PROFILES = 10_000
MAX_JOB_BYTES = 5_000_000
PAGE_SIZE = 2  # fewer than a client may ask for, so that every listing has several pages
RETRY_AFTER_SECONDS = 1


@dataclass
class Account:
    """The account's state, and the faults to simulate.

    Attributes:
        profiles: Each profile's properties, by its address.
        subscriptions: The `subscriptions` attribute of the profiles that have one, by address.
        malformed: Addresses that fail a whole request with status 400.
        failing: Addresses that fail inside their job.
        statuses: Maps a method and a path to the status of each of its next requests. None is the normal response.
    """

    url: str = ""
    profiles: dict = field(default_factory=dict)
    subscriptions: dict = field(default_factory=dict)
    lists: dict = field(default_factory=dict)
    jobs: list = field(default_factory=list)
    malformed: set = field(default_factory=set)
    failing: set = field(default_factory=set)
    statuses: dict = field(default_factory=dict)
    requests: list = field(default_factory=list)
    blocked_until: float = 0

    def unsubscribe(self, address):
        channel = "email" if "@" in address else "sms"
        marketing = {f"can_receive_{channel}_marketing": False, "consent": "UNSUBSCRIBED"}
        self.subscriptions[address] = {channel: {"marketing": marketing}}

    def get_list_members(self):
        [entry] = self.lists.values()
        return entry["members"]

    def respond(self, method, path, query, body):
        self.requests.append((method, path))
        assert time.monotonic() >= self.blocked_until, "the client ignored Retry-After"
        scheduled_statuses = self.statuses.get((method, path))
        status = scheduled_statuses.pop(0) if scheduled_statuses else None
        if status == 429:
            self.blocked_until = time.monotonic() + RETRY_AFTER_SECONDS
        if status is not None:
            return status, {"errors": []}
        match method, path.strip("/").split("/")[1:]:
            case "GET", ["profiles"]:
                return 200, self._build_page(self._list_profiles(query), path, query)
            case "GET", ["lists"]:
                name = json.loads(re.fullmatch(r"equals\(name,(.*)\)", query["filter"])[1])
                return 200, {"data": [{"id": key} for key, entry in self.lists.items() if entry["name"] == name]}
            case "POST", ["lists"]:
                list_id = f"L{len(self.lists)}"
                self.lists[list_id] = {"name": json.loads(body)["data"]["attributes"]["name"], "members": set()}
                return 201, {"data": {"type": "list", "id": list_id}}
            case "POST", ["profile-bulk-import-jobs"]:
                return self._create_job(body)
            case "GET", ["profile-bulk-import-jobs", job_id]:
                return 200, {"data": {"id": job_id, "attributes": self._advance_job(self.jobs[int(job_id)])}}
            case "GET", ["profile-bulk-import-jobs", job_id, "import-errors"]:
                errors = [{"attributes": {"original_payload": payload}} for payload in self.jobs[int(job_id)]["errors"]]
                return 200, self._build_page(errors, path, query)
        return 404, {"errors": []}

    def _list_profiles(self, query):
        profiles = []
        for address in sorted({*self.profiles, *self.subscriptions}):
            attributes = {"email" if "@" in address else "phone_number": address}
            subscriptions = self.subscriptions.get(address, {})
            if query.get("additional-fields[profile]") == "subscriptions":
                attributes["subscriptions"] = subscriptions
            if "filter" not in query or "email" in subscriptions:
                profiles.append({"type": "profile", "attributes": attributes})
        return profiles

    def _create_job(self, body):
        data = json.loads(body)["data"]
        profiles = [profile["attributes"] for profile in data["attributes"]["profiles"]["data"]]
        if len(profiles) > MAX_JOB_PROFILES or len(body) > MAX_JOB_BYTES:
            return 413, {"errors": []}
        errors = [
            {"source": {"pointer": f"/data/attributes/profiles/data/{index}/attributes/email"}}
            for index, profile in enumerate(profiles)
            if profile.get("email") in self.malformed
        ]
        if errors:
            return 400, {"errors": errors}
        [relationship] = data["relationships"]["lists"]["data"]
        self.jobs.append({"status": "queued", "profiles": profiles, "list": relationship["id"], "errors": []})
        return 202, {"data": {"type": "profile-bulk-import-job", "id": str(len(self.jobs) - 1)}}

    def _advance_job(self, job):
        """A job takes two polls. It has no failed state, and a null leaves a property as it is."""
        if job["status"] == "processing":
            for profile in job["profiles"]:
                address = profile.get("email") or profile["phone_number"]
                if address in self.failing:
                    job["errors"].append(profile)
                    continue
                properties = {key: value for key, value in profile["properties"].items() if value is not None}
                self.profiles.setdefault(address, {}).update(properties)
                self.lists[job["list"]]["members"].add(address)
        job["status"] = {"queued": "processing", "processing": "complete"}.get(job["status"], job["status"])
        return {"status": job["status"], "total_count": len(job["profiles"]), "failed_count": len(job["errors"])}

    def _build_page(self, resources, path, query):
        start = int(query.get("page[cursor]", "at=0").removeprefix("at="))
        end = start + PAGE_SIZE
        next_url = f"{self.url}{path}?{urlencode(query | {'page[cursor]': f'at={end}'})}"
        return {"data": resources[start:end], "links": {"next": next_url if end < len(resources) else None}}


@contextmanager
def serve_klaviyo():
    """Yield an empty account, whose only valid key is "dummy"."""
    account = Account()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            url = urlsplit(self.path)
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            status = 401
            document = {"errors": []}
            if self.headers["Authorization"] == "Klaviyo-API-Key dummy" and self.headers["revision"]:
                status, document = account.respond(self.command, url.path, dict(parse_qsl(url.query)), body)
            self.send_response(status)
            self.send_header("Content-Type", "application/vnd.api+json")
            if status == 429:
                self.send_header("Retry-After", str(RETRY_AFTER_SECONDS))
            self.end_headers()
            self.wfile.write(json.dumps(document).encode())

        do_POST = do_GET

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        account.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, kwargs={"poll_interval": 0.01}, daemon=True).start()
        try:
            yield account
        finally:
            server.shutdown()
