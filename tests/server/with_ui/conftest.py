import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest
from running import (
    ApiClient,
    copy_project,
    replace_in_file,
)
from serving import DISTANT_CRON, WEEKLY_CRON, start_serve

from tillwise.server.launcher import acquire_server


@pytest.fixture(scope="package")
def ui_server(first_run):
    """A server with the UI, which each `serve` uses."""
    with acquire_server(ui_port=0) as server:
        server.wait_until_ready()
        yield server


@pytest.fixture(scope="package")
def alerts(ui_server):
    """The messages that a webhook has received from the automation that the docs describe."""
    received = []
    api = ApiClient(ui_server.api_url)

    class Webhook(BaseHTTPRequestHandler):
        def do_POST(self):
            received.append(json.loads(self.rfile.read(int(self.headers["Content-Length"])))["text"])
            self.send_response(200)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Webhook) as webhook:
        threading.Thread(target=webhook.serve_forever, daemon=True).start()
        block_type_id = api.get("/block_types/slug/custom-webhook")["id"]
        schema = api.post("/block_schemas/filter", block_schemas={"block_type_id": {"any_": [block_type_id]}})[0]["id"]
        data = {"name": "chat", "url": f"http://127.0.0.1:{webhook.server_port}", "json_data": {"text": "{{body}}"}}
        block = api.post(
            "/block_documents/", name="chat", data=data, block_type_id=block_type_id, block_schema_id=schema
        )
        trigger = {
            "type": "event",
            "posture": "Reactive",
            "expect": ["prefect.flow-run.Failed", "prefect.flow-run.Crashed"],
            "match_related": {"prefect.resource.role": "flow", "prefect.resource.name": "tillwise*"},
            "for_each": ["prefect.resource.id"],
        }
        body = "{{ flow_run.id }} {{ flow_run.state.name }}: {{ flow_run.state.message }}"
        action = {"type": "send-notification", "block_document_id": block["id"], "body": body}
        automation = api.post("/automations/", name="Alert", trigger=trigger, actions=[action])
        yield received
        api.http.delete(f"/automations/{automation['id']}")
        webhook.shutdown()


@pytest.fixture
def idle_shop(shop):
    """A shop whose schedule is not due during the test."""
    replace_in_file(shop, WEEKLY_CRON, DISTANT_CRON)
    return shop


@pytest.fixture(scope="package")
def served(ui_server, first_run, tmp_path_factory):
    """A `serve` of two copies of the shop. Its `deployment` is the first one's pipeline."""
    first_file, second_file = (
        copy_project(Path(first_run["settings_file"]), tmp_path_factory.mktemp("served")) for _ in range(2)
    )
    for settings_file in (first_file, second_file):
        replace_in_file(settings_file, WEEKLY_CRON, DISTANT_CRON)
    with start_serve(first_file, second_file) as served:
        yield served
