"""Groups the anomalies that have one cause, such as the same gap in several stores, into one note each."""

from collections.abc import Sequence

from tillwise.schemas.health_records import Anomaly, AnomalyNote, Cause, MoreAnomaliesNote
from tillwise.schemas.notes import Note

MAX_NOTE_COUNT = 3
WHOLE_SHOP_SHARE = 0.8  # stores with this share of the sales are reported as the whole shop


def summarize_anomalies(anomalies: Sequence[Anomaly]) -> tuple[Note, ...]:
    """Return a note for each of the largest groups of anomalies, and one that holds the others."""
    groups: list[list[Anomaly]] = []
    for anomaly in sorted(anomalies, key=_get_sort_key):
        group = next((group for group in groups if _are_related(group[0], anomaly)), None)
        if group is None:
            groups.append([anomaly])
        else:
            group.append(anomaly)
    notes = tuple(map(_build_note, groups))
    if len(notes) <= MAX_NOTE_COUNT:
        return notes
    return (*notes[:MAX_NOTE_COUNT], MoreAnomaliesNote(notes=notes[MAX_NOTE_COUNT:]))


def _get_sort_key(anomaly: Anomaly) -> tuple[bool, float]:
    """Sort the largest first, but renumbering last, since a respelling of the same days is more specific."""
    return anomaly.cause is Cause.RENUMBERED_IDS, -anomaly.trading_days * _compute_shop_deviation(anomaly)


def _compute_shop_deviation(anomaly: Anomaly) -> float:
    return anomaly.sales_share * abs(1 - anomaly.ratio)


def _are_related(anomaly: Anomaly, other: Anomaly) -> bool:
    if not anomaly.overlaps(other.first_date, other.last_date):
        return False
    causes = {anomaly.cause, other.cause}
    if causes == {Cause.GAP, Cause.LOW_VOLUME}:
        return anomaly.store != other.store
    return len(causes) == 1 or causes == {Cause.RESPELLED_IDS, Cause.RENUMBERED_IDS}


def _build_note(group: Sequence[Anomaly]) -> AnomalyNote:
    """Report the stores if they explain most of the shop's anomaly, and are not simply all of the shop."""
    shop_anomaly = next((anomaly for anomaly in group if anomaly.store is None), None)
    store_anomalies = [anomaly for anomaly in group if anomaly.store is not None]
    store_anomalies = [anomaly for anomaly in store_anomalies if anomaly.cause is store_anomalies[0].cause]
    shares_by_store = {anomaly.store: anomaly.sales_share for anomaly in store_anomalies}
    if shop_anomaly is not None:
        explained_deviation = sum(map(_compute_shop_deviation, store_anomalies))
        is_whole_shop = sum(shares_by_store.values()) >= WHOLE_SHOP_SHARE * shop_anomaly.sales_share
        if is_whole_shop or explained_deviation < _compute_shop_deviation(shop_anomaly) / 2 or not store_anomalies:
            return AnomalyNote(anomaly=shop_anomaly)
    return AnomalyNote(anomaly=store_anomalies[0], stores=tuple(shares_by_store))
