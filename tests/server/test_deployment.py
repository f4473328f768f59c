from datetime import UTC, datetime
from pathlib import Path

import pytest
import yaml

from tillwise.config.operations import Schedule
from tillwise.runtime.errors import UserError
from tillwise.server.deployment_names import FlowName
lazy from tillwise.server.deployment import FLOWS_BY_ENTRYPOINT, compute_next_run_time

SUNDAY_NOON = datetime(2024, 6, 2, 12, tzinfo=UTC)  # 21:00 in Tokyo


def compute_tokyo_time(cron):
    return compute_next_run_time(Schedule(cron=cron, timezone="Asia/Tokyo"), Path("shop.toml"), SUNDAY_NOON)


@pytest.mark.parametrize(
    ("cron", "expected"),
    [
        ("0 3 * * 1", "2024-06-03T03:00:00+09:00"),
        ("0 3 1-7 * */7", "2024-06-03T03:00:00+09:00"),  # days 1 to 7 or Sundays, where cron itself means both
        ("0 3 * * MON-SUN", "2024-06-03T03:00:00+09:00"),
        ("0 3 * * L5", "2024-06-28T03:00:00+09:00"),
        ("@monthly", "2024-07-01T00:00:00+09:00"),
    ],
)
def test_the_next_time_follows_prefects_rules_in_the_schedules_time_zone(cron, expected):
    assert compute_tokyo_time(cron).isoformat() == expected


@pytest.mark.parametrize("cron", ["0 3 * * 5L", "0 25 * * 1", "0 0 31 2 *"])
def test_a_cron_that_prefect_cannot_run_is_refused(cron):
    with pytest.raises(UserError, match=r"shop\.toml.*Mondays at 03:00"):
        compute_tokyo_time(cron)


def test_a_worker_starts_the_flows_that_serve_starts():
    deployments = yaml.safe_load((Path(__file__).parents[2] / "prefect.yaml").read_bytes())["deployments"]
    flow_names = [FLOWS_BY_ENTRYPOINT[deployment["entrypoint"]].name for deployment in deployments]
    assert flow_names == list(FlowName)
    assert deployments[0]["entrypoint"] == "tillwise.server.pipeline.pipeline"
    assert deployments[0]["parameters"]["unattended"] is True
