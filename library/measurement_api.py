"""Measures a campaign from data frames."""

from collections.abc import Mapping, Sequence
from datetime import date
from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa

from tillwise.analysis.campaign.members import PROPENSITY_PREFIX, build_members_from_labels, validate_member_ids
from tillwise.analysis.ledger.text import convert_to_text, get_indices, is_in
from tillwise.analysis.measurement.results import compute_measurement_summary
from tillwise.analysis.measurement.spend import SpendMatrix
from tillwise.config.campaign_settings import CONTROL, Action, CampaignSettings, normalize_name
from tillwise.library.frame_ledger import LedgerFrames, ledger_from_frame
from tillwise.library.validation import check_sales_health, parse_arguments, summarize_customer_activity
from tillwise.report.messages import render_note
from tillwise.runtime.errors import UserError
from tillwise.schemas.campaign_records import Campaign, Redeemed
from tillwise.schemas.measurement import MeasurementSummary
from tillwise.services.campaign_groups import parse_groups, validate_campaign_dates
from tillwise.services.campaign_outcomes import CoveredCampaign, get_follow_up_dates, join_spend, validate_measurable
from tillwise.services.campaign_posteriors import attach_posterior
from tillwise.sources.cells.consent_answers import map_consent_fields
from tillwise.sources.cells.ids import clean_ids, validate_ids_not_rounded

MAX_EXAMPLES = 5
PROPENSITY_TOLERANCE = 1e-6
OPT_OUT_EXCLUSIONS = ("do_not_contact", "consent")  # keys of `LedgerSummary.excluded`


def measure_campaign(
    sales: pd.DataFrame | LedgerFrames,
    groups: pd.DataFrame,
    *,
    start: date | str,
    end: date | str,
    margin: float,
    cost_per_contact: float | Mapping[str, float],
    currency: str | None = None,
    country: str | None = None,
    closed_days: Sequence[date | str] = (),
    accepted_days: Sequence[str] = (),
) -> MeasurementSummary:
    """Compare the contacted customers with the control group, as `tillwise import` and `tillwise measure` do.

    Args:
        sales: One row per line, with `customer`, `date` and `amount`, or the result of `ledger_from_frame`. Sales
            before `start` are needed for the balance check, and a year of them narrows the intervals. The result
            is provisional without the 28 days after `end`, which show whether spend was only pulled forward.
        groups: One row per member, with `customer` and `group`: "control" or an action, in any letter case. If the
            members had different probabilities of an action, give them as `propensity_<action>`, or as `propensity`
            for a single action.
        start: The campaign's first day.
        end: Its last day.
        margin: The gross margin, as a fraction of sales.
        cost_per_contact: In currency units, including any discount: one value, or one for each action.
        currency: An ISO 4217 code, used to format amounts.
        country: A country code, whose public holidays may have no sales.
        closed_days: Other days on which the shop was closed.
        accepted_days: Days that the health check should accept, as in the `[health]` settings.

    Returns:
        The fields of `tillwise measure --json`. There is no verdict unless the groups pass the balance check.

    Raises:
        UserError: An argument is invalid, or the sales fail the health check on the campaign's days.
    """
    first_day = _parse_date(start, "start")
    last_day = _parse_date(end, "end")
    validate_campaign_dates(first_day, last_day)
    assignments = _parse_groups(groups, cost_per_contact)
    actions = _build_actions(assignments, cost_per_contact, margin)
    ledger = _load_ledger(sales)
    customer_ids = ledger.customers.customer
    members = build_members_from_labels(assignments, "Listed in groups")
    members = members.assign(**_parse_propensities(groups, members, list(actions)))
    _validate_opt_outs_included(ledger, members)
    validate_member_ids(members, customer_ids, "groups")
    campaign = Campaign.from_members(
        members,
        actions=actions,
        name="The campaign",
        start=first_day,
        end=last_day,
        margin=margin,
        sales_until=ledger.summary.last_day,
    )

    health = check_sales_health(ledger, accepted_days, closed_days, country)
    coverage = health.compute_coverage(
        first_day, last_day, members, summarize_customer_activity(ledger.visits, customer_ids)
    )
    covered = CoveredCampaign.from_coverage(campaign, members, Redeemed(), coverage)
    validate_measurable(covered)
    follow_up_start, follow_up_end = get_follow_up_dates(campaign)
    follow_up = health.compute_coverage(follow_up_start, follow_up_end, None, None)
    covered = covered.with_follow_up(follow_up)
    spend = SpendMatrix(ledger.visits).sum_by_member(get_indices(members.customer, customer_ids), *covered.day_range)
    summary = compute_measurement_summary([attach_posterior(join_spend(covered, spend), None)], currency)
    advice = [render_note(note) for note in summary.advice]
    return summary.model_copy(update={"advice": tuple(advice), "notes": tuple(map(render_note, summary.notes))})


def _parse_date(value: date | str, name: str) -> date:
    """Accept only ISO 8601 text, since day/month and month/day are ambiguous."""
    timestamp = pd.to_datetime(value, format="ISO8601", errors="coerce") if isinstance(value, str) else value
    if not isinstance(timestamp, date | np.datetime64) or pd.isna(timestamp):
        raise UserError(f"{name} must be a date, such as 2024-01-31, not {value!r}.")
    return pd.Timestamp(timestamp).date()


def _load_ledger(sales: pd.DataFrame | LedgerFrames) -> LedgerFrames:
    if not isinstance(sales, LedgerFrames):
        # Groups are compared as they were assigned, so customers who opted out must stay in the ledger.
        sales = ledger_from_frame(sales.drop(columns=list(map_consent_fields(map(str, sales.columns)))))
    if sales.visits is None or sales.summary.last_day is None:
        raise UserError("The sales need the columns customer, date and amount.")
    return sales


def _validate_opt_outs_included(ledger: LedgerFrames, members: pd.DataFrame) -> None:
    excluded = ledger.summary.excluded
    omits_opt_outs = any(excluded[key].matched for key in OPT_OUT_EXCLUSIONS if key in excluded)
    if omits_opt_outs and not is_in(members.customer, ledger.customers.customer).all():
        raise UserError(
            "The ledger omits customers who opted out, so those in the groups would seem to have spent nothing. "
            "Build it without do_not_contact and without consent columns."
        )


def _parse_groups(groups: pd.DataFrame, cost_per_contact: float | Mapping[str, float]) -> pd.Series:
    if not isinstance(groups, pd.DataFrame) or not {"customer", "group"} <= set(groups):
        raise UserError('groups must be a frame with the columns "customer" and "group".')
    customer_ids = clean_ids(_convert_to_text(groups.customer))
    validate_ids_not_rounded(customer_ids, np.arange(1, len(groups) + 1), "groups", "customer")
    labels = _convert_to_text(groups.group).to_pandas()
    action_names = (
        {str(name): str(name) for name in cost_per_contact} if isinstance(cost_per_contact, Mapping) else None
    )
    return parse_groups(customer_ids.to_pandas(), labels, action_names, partial(_reject_rows, groups))


def _parse_propensities(groups: pd.DataFrame, members: pd.DataFrame, actions: Sequence[str]) -> dict[str, np.ndarray]:
    """Return the `propensity_<action>` columns in the order of `members`, or nothing if `groups` has none."""
    headers = {normalize_name(str(header)): header for header in groups if str(header).startswith("propensity")}
    if not headers:
        return {}
    if len(actions) == 1 and "propensity" in headers:
        headers[normalize_name(PROPENSITY_PREFIX + actions[0])] = headers["propensity"]
    customer_ids = clean_ids(_convert_to_text(groups.customer)).to_pandas()
    assigned_actions = members.action.to_numpy()[get_indices(customer_ids, members.customer)]
    first_rows = np.flatnonzero(~customer_ids.duplicated())
    member_rows = first_rows[get_indices(members.customer, customer_ids.take(first_rows))]
    columns = {}
    total = pd.Series(0.0, groups.index)
    for action in actions:
        name = PROPENSITY_PREFIX + action
        header = headers.get(normalize_name(name))
        if header is None:
            raise UserError(f'groups has propensities, but no column "{name}". Give one for each action.')
        values = pd.to_numeric(groups[header], errors="coerce").astype(float)
        total += values.to_numpy()
        _reject_rows(groups, ~values.between(0, 1), header, "is not a probability from 0 to 1")
        _reject_rows(
            groups, (values == 0) & (assigned_actions == action), header, "is 0 for a contact with that action"
        )
        _reject_rows(groups, total > 1 + PROPENSITY_TOLERANCE, header, "makes the propensities add up to more than 1")
        columns[name] = values.to_numpy()[member_rows]
    return columns


def _convert_to_text(column: pd.Series) -> pa.Array:
    try:
        return convert_to_text(pa.array(column.tolist(), from_pandas=True))
    except pa.ArrowException, OverflowError:  # a mixture of numbers and text
        return convert_to_text(pa.array(column.astype("str").tolist(), from_pandas=True))


def _reject_rows(groups: pd.DataFrame, is_invalid: pd.Series, column: str, fault: str) -> None:
    cells = groups[column][is_invalid.to_numpy()]
    if len(cells):
        examples = [f'row {label}: "{cell}"' for label, cell in cells.head(MAX_EXAMPLES).items()]
        raise UserError(f'groups: in {len(cells):,} of the rows, column "{column}" {fault}.', examples)


def _build_actions(
    assignments: pd.Series, cost_per_contact: float | Mapping[str, float], margin: float
) -> dict[str, Action]:
    names = sorted(set(assignments.unique()) - {CONTROL})
    if isinstance(cost_per_contact, Mapping):
        costs = {str(name): cost for name, cost in cost_per_contact.items()}
    else:
        costs = dict.fromkeys(names, cost_per_contact)
    actions = {}
    for name in names:
        terms = {"uplift_bad": 0, "uplift_good": 0, "cost_per_contact": costs[name]}
        parse_arguments(CampaignSettings, margin=margin, **terms)
        actions[name] = Action(**terms)
    return actions
