"""Gives the report access to one run's results and tables."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
import pyarrow.parquet as pq

from tillwise.report import formatting
from tillwise.report.campaign_text import CampaignText
from tillwise.runtime.errors import UserError
from tillwise.schemas.campaign_summary import CampaignSummary
from tillwise.schemas.summary import SUMMARY_FILE_NAME, RunResults, RunSummary, Step
from tillwise.storage.run_repository import resolve_run_directory

RESPONDERS_FILE = "campaign/responders.parquet"
DIRECTORY_PATTERN = re.compile(
    r"""
    (?<![^\s'"(])                       # at the start, or after whitespace, a quote or a parenthesis
    (?:[A-Za-z]:)?[/\\]                 # the root, with an optional drive letter
    (?:
        [^\s/\\]                        # a directory name, which may contain spaces but no end of a clause
        (?:(?:(?![.,][ ])[^/\\:'"\n])*[^\s/\\])?
        [/\\]
    )+
    """,
    re.VERBOSE,
)


@dataclass(frozen=True)
class RunData:
    """All inputs of a run's page."""

    results: RunResults
    files: Mapping[str, Path]  # by path relative to the run directory

    @classmethod
    def from_directory(cls, run_directory: Path) -> RunData:
        """Load a published run, for its charts and tables.

        `summary.json` holds notes as plain text, so a page of this run cannot separate them by type or by reader.

        Raises:
            UserError: `run_directory` has no `summary.json`.
        """
        run_directory = resolve_run_directory(run_directory)
        summary_file = run_directory / SUMMARY_FILE_NAME
        if not summary_file.is_file():
            raise UserError(
                f"{run_directory}: there is no {SUMMARY_FILE_NAME} here. Name a run directory, such as "
                "tillwise-out/latest."
            )
        summary = RunSummary.model_validate_json(summary_file.read_bytes())
        return cls(summary, {name: run_directory / name for name in summary.files})

    @classmethod
    def from_summary(cls, summary: RunSummary) -> RunData:
        """Wrap the summary of a run that has just been published."""
        return cls(summary, {name: summary.run_dir / name for name in summary.files})

    def read_table(self, name: str, columns: Sequence[str] | None = None) -> pd.DataFrame:
        """Read the Parquet file `name`."""
        with pq.ParquetFile(self.files[name]) as file:
            return file.read(columns, use_threads=False).to_pandas(use_threads=False)

    def format_money(self, value: float) -> str:
        """Format an exact amount in the run's currency."""
        return formatting.format_amount(value, self.results.settings.currency)

    def format_estimate(self, value: float) -> str:
        """Format an expected or estimated amount in the run's currency, to two significant digits."""
        return formatting.format_amount(value, self.results.settings.currency, rough=True)

    def append_currency(self, title: str) -> str:
        """Append the run's currency code to `title`."""
        return formatting.append_currency(title, self.results.settings.currency)

    def build_campaign_text(self, campaign: CampaignSummary) -> CampaignText:
        """Return the sentences about `campaign`, with the page's formats for money and dates."""
        return CampaignText(campaign, self.results.settings.currency, formatting.format_date)

    def compute_period_share(self, campaign: CampaignSummary) -> float:
        """Return the campaign's length as a fraction of the period for which spend is forecast."""
        study = self.results.study
        campaign_settings = self.results.settings.campaign
        if study is None or campaign_settings is None or not campaign_settings.length:
            return 1
        return campaign.period.days / study.periods.coming.days

    def read_responders(self, campaign: CampaignSummary) -> pd.DataFrame:
        """Read the `Responders` table, most profitable action first, with effects scaled to the campaign's length."""
        if RESPONDERS_FILE not in self.files:
            return pd.DataFrame({"action": []})
        table = self.read_table(RESPONDERS_FILE)
        scaled_effects = table.filter(like="effect") * self.compute_period_share(campaign)
        table = table.assign(**scaled_effects)
        sort_keys = {action.name: -action.expected_profit for action in campaign.actions}
        return table.sort_values("action", key=lambda names: names.map(sort_keys), kind="stable")

    def describe_missing_step(self, step: str) -> str:
        """Explain why `step`, a `Step` value, has no result."""
        results = self.results
        if step == Step.TARGETING and Step.LISTS in results.failed:
            step = Step.LISTS
        if results.stopped:
            explanation = f"The run was stopped. {results.stopped}"
        elif step in results.failed:
            explanation = f"The {step} step failed: {results.failed[step]}"
        else:
            explanation = f"The {step} step was skipped. {results.skipped.get(step, '')}"
        return strip_directories(explanation)


def strip_directories(message: str) -> str:
    """Reduce each absolute path in `message` to its file name, because pages are forwarded to other people."""
    return DIRECTORY_PATTERN.sub("", message)
