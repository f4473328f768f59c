import pytest

from tillwise.config.operations import Cluster, Schedule


@pytest.mark.parametrize("cron", ["weekly", "0 3 * *", ""])
def test_a_cron_with_too_few_fields_is_refused(cron):
    with pytest.raises(ValueError, match="Mondays at 03:00"):
        Schedule(cron=cron)


@pytest.mark.parametrize("zone", ["Tokyo", "", "../etc", "Asia"])
def test_an_unknown_time_zone_is_refused(zone):
    with pytest.raises(ValueError, match="Asia/Tokyo"):
        Schedule(cron="0 3 * * 1", timezone=zone)


@pytest.mark.parametrize("options", [{}, {"address": "tcp://127.0.0.1:8786", "workers": 2}])
def test_a_cluster_is_either_at_an_address_or_local(options):
    with pytest.raises(ValueError, match="either"):
        Cluster(**options)
