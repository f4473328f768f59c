"""The slates flow: each listed customer's offers, from the list and the recommenders."""

from prefect import flow, unmapped

from tillwise.schemas.campaign_handoffs import Targeting
from tillwise.schemas.choice_handoffs import Choice
from tillwise.schemas.run_context import RunContext
from tillwise.schemas.stored_offers import StoredSlates
from tillwise.tasks.flow_states import convert_errors_to_state
from tillwise.tasks.options import FLOW_OPTIONS
from tillwise.tasks.slate_composition import fill_slates, shortlist_bucket


@flow(name="slates", flow_run_name="Choose what to offer", validate_parameters=False, **FLOW_OPTIONS)
@convert_errors_to_state
def make_slates(targeting: Targeting, choice: Choice, run: RunContext) -> StoredSlates:
    """Select each listed customer's offers."""
    settings = run.settings
    members = targeting.selection.members
    shortlists = shortlist_bucket.map(
        choice.customers,
        members=unmapped(members),
        last_offers=unmapped(targeting.calendar.last_offers),
        ranker=unmapped(choice.ranker),
        space=unmapped(choice.ranking_space),
        catalogue=unmapped(choice.catalogue),
        rules=unmapped(choice.rules),
        goal=unmapped(settings.goal),
        start_day=unmapped(targeting.calendar.period.start_day),
    ).result()
    return fill_slates(
        tuple(shortlists), members, choice.ranker, choice.catalogue, choice.rules, settings.goal, settings.offers.due
    )
