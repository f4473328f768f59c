"""Tasks that shortlist each bucket's offers, and compose the slates of the whole list."""

from prefect import task

from tillwise.config.campaign_settings import GoalSettings
from tillwise.schemas.campaign_tables import LastOffer, SelectedMember
from tillwise.schemas.choice_handoffs import StoredModel
from tillwise.schemas.choice_tables import Item
from tillwise.schemas.offer_models import OfferRule, ShortlistEntry
from tillwise.schemas.offers import OfferedCategory, OfferedProduct, Slate
from tillwise.schemas.references import Ref
from tillwise.schemas.stored_buyers import StoredBuyers
from tillwise.schemas.stored_offers import StoredRanker, StoredSlates
from tillwise.storage import store
from tillwise.storage.buyers import load_buyers
from tillwise.storage.rankers import read_statuses
from tillwise.tasks.options import CACHED_TASK, with_task_context
from tillwise.tasks.product_ranking import load_recommenders
lazy from tillwise.analysis.offers.merchandise import Merchandise, select_merchandise
lazy from tillwise.analysis.offers.shortlists import shortlist_offers
lazy from tillwise.analysis.offers.slate_filling import compose_slates


@task(task_run_name="Shortlist the listed customers' offers", **CACHED_TASK)
@with_task_context
def shortlist_bucket(
    bucket: StoredBuyers,
    members: Ref[SelectedMember],
    last_offers: Ref[LastOffer] | None,
    ranker: StoredRanker | None,
    space: StoredModel | None,
    catalogue: Ref[Item],
    rules: Ref[OfferRule],
    goal: GoalSettings | None,
    start_day: int,
) -> Ref[ShortlistEntry]:
    """Shortlist the offers of the list's `members` who are in `bucket`."""
    shortlists = shortlist_offers(
        load_buyers(bucket),
        store.read_frame(members, ["customer"]).customer,
        store.read_frame(last_offers) if last_offers else None,
        _load_merchandise(catalogue, rules, ranker, goal),
        load_recommenders(ranker, space, catalogue, allow_substitutes=True),
        start_day,
    )
    return store.write_table(shortlists, ShortlistEntry)


@task(task_run_name="Compose the slates", **CACHED_TASK)
@with_task_context
def fill_slates(
    shortlists: tuple[Ref[ShortlistEntry], ...],
    members: Ref[SelectedMember],
    ranker: StoredRanker | None,
    catalogue: Ref[Item],
    rules: Ref[OfferRule],
    goal: GoalSettings | None,
    due_count: int,
) -> StoredSlates:
    """Select every member's offers from their shortlist."""
    merchandise = _load_merchandise(catalogue, rules, ranker, goal)
    slates = compose_slates(store.read_parts(shortlists), store.read_frame(members), merchandise, due_count)
    files: dict[str, Ref] = {
        "offers/products.parquet": store.write_table(slates.products, OfferedProduct),
        "offers/categories.parquet": store.write_table(slates.categories, OfferedCategory),
    }
    return StoredSlates(table=store.write_table(slates.table, Slate), summary=slates.summary, files=files)


def _load_merchandise(
    catalogue: Ref[Item], rules: Ref[OfferRule], ranker: StoredRanker | None, goal: GoalSettings | None
) -> Merchandise:
    return select_merchandise(store.read_frame(catalogue), store.read_frame(rules), read_statuses(ranker), goal)
