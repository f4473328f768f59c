"""Tests the page in headless Firefox, over its WebDriver BiDi socket."""

import json
import os
import re
import shutil
import subprocess
from itertools import count

import pytest
from programs import require_program
from report_helpers import CHART_WIDTHS_SCRIPT, assert_charts_fill_containers
from websockets.sync.client import connect

from tillwise.report.run_page import build_run_page

pytestmark = pytest.mark.slow

REPLY_TIMEOUT_SECONDS = 180
DRAW_ALL_SCRIPT = f"""(async () => {{
    while (!("drawn" in document.documentElement.dataset)) await new Promise((resolve) => setTimeout(resolve, 50));
    document.getElementById("appendix-link").click();
    await drawStalePlots();
    return JSON.stringify([{CHART_WIDTHS_SCRIPT}, document.getElementById("comparison").rows.length]);
}})()"""


class BidiClient:
    """Sends WebDriver BiDi commands, and collects the console's messages."""

    def __init__(self, socket):
        self.console_messages = []
        self._socket = socket
        self._command_ids = count()

    def send_command(self, method, **parameters):
        self._socket.send(json.dumps({"id": next(self._command_ids), "method": method, "params": parameters}))
        while True:
            reply = json.loads(self._socket.recv(timeout=REPLY_TIMEOUT_SECONDS))
            if reply["type"] != "event":
                break
            self.console_messages.append(reply["params"]["text"])
        assert reply["type"] == "success", reply
        return reply["result"]


def read_socket_url(process):
    for line in process.stderr:
        match = re.search(r"ws://\S+", line)
        if match:
            return match[0]
    pytest.fail("Firefox exited before it printed its WebDriver URL.")


@pytest.fixture
def firefox(tmp_path):
    """A `BidiClient` of a new Firefox process."""
    executable = shutil.which("firefox-esr") or require_program("firefox")
    command = [executable, "--headless", "--offline", "--profile", tmp_path, "--remote-debugging-port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=os.environ | {"HOME": tmp_path}) as process:
        try:
            with connect(f"{read_socket_url(process)}/session", proxy=None) as socket:
                client = BidiClient(socket)
                client.send_command("session.new", capabilities={})
                client.send_command("session.subscribe", events=["log.entryAdded"])
                yield client
        finally:
            process.terminate()


def test_firefox_draws_every_chart(firefox, run_with_coupons):
    context = firefox.send_command("browsingContext.create", type="tab")["context"]
    url = run_with_coupons.files["report.html"].as_uri()
    firefox.send_command("browsingContext.navigate", context=context, url=url, wait="complete")
    evaluation = firefox.send_command(
        "script.evaluate", expression=DRAW_ALL_SCRIPT, target={"context": context}, awaitPromise=True
    )
    widths, comparison_row_count = json.loads(evaluation["result"]["value"])
    assert list(widths) == [chart.name for chart in build_run_page(run_with_coupons).charts]
    assert_charts_fill_containers(widths)
    assert firefox.console_messages == []
    assert comparison_row_count == 4
