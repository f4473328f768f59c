"""Defines the settings for when and where the pipeline runs."""

from zoneinfo import ZoneInfo

from pydantic import Field, field_validator, model_validator

from tillwise.config.base import SettingsTable
from tillwise.runtime.process import CPU_COUNT

# Each thread holds one partition in memory, and more than a few only contend for the GIL.
MAX_WORKER_THREADS = 4
WORKER_THREAD_COUNT = min(MAX_WORKER_THREADS, CPU_COUNT)
CRON_FIELD_COUNT = 5
CRON_ADVICE = 'write minute, hour, day, month and weekday, such as "0 3 * * 1" for Mondays at 03:00'


class Schedule(SettingsTable):
    """The times at which `serve` starts a run."""

    cron: str
    timezone: str = "UTC"

    @field_validator("cron")
    @classmethod
    def _validate_cron(cls, cron: str) -> str:
        """Check only the field count. Prefect is slow to import, so it validates the rest when `serve` starts."""
        if len(cron.split()) < CRON_FIELD_COUNT and not cron.startswith("@"):
            raise ValueError(CRON_ADVICE)
        return cron

    @field_validator("timezone")
    @classmethod
    def _validate_timezone(cls, timezone: str) -> str:
        try:
            return ZoneInfo(timezone).key
        except KeyError, ValueError, OSError:
            raise ValueError('write a time zone\'s name, such as "Asia/Tokyo" or "Europe/London"') from None


class AutoLaunch(SettingsTable):
    """Lets an unattended run launch its draft without an approval."""

    max_cost: float = Field(gt=0, allow_inf_nan=False)  # of one campaign, in currency units
    deliver: bool = False


class Cluster(SettingsTable):
    """A Dask cluster for the partitioned tasks: one at `address`, or `workers` processes on this machine."""

    address: str | None = Field(None, min_length=1)
    workers: int | None = Field(None, ge=1, le=256)

    @model_validator(mode="after")
    def _validate_address_or_workers(self) -> Cluster:
        if (self.address is None) == (self.workers is None):
            raise ValueError('set either address, such as "tcp://scheduler:8786", or a number of local workers')
        return self
