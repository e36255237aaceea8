"""Join a delivery to the items that the ledger has, so that each answer and label counts once."""

import logging
from dataclasses import dataclass, field
from typing import Any

from metasense.errors import MetasenseError
from metasense.monitoring import repeats
from metasense.monitoring.late_labels import grade_by_labels
from metasense.monitoring.ledger import Ledger
from metasense.monitoring.records import Arrival, Delivery, ItemRecord
from metasense.monitoring.settings import ItemIds

HAS_LABEL_FILES = "has_label_files"  # in the ledger's state
# Items without usable ids are looked for among this many of the latest, or as many as the file has.
_ITEMS_SEARCHED = 20_000
_ITEMS_THAT_SHOW_CODES = 1000
log = logging.getLogger(__name__)


@dataclass
class Joined:
    """`changed` is for the ledger, and `arrivals`, in the stream's order, for the statistics."""

    changed: list[ItemRecord] = field(default_factory=list)
    arrivals: list[Arrival] = field(default_factory=list)
    events: list[dict[str, Any]] = field(default_factory=list)
    repeated: int = 0  # items that added nothing

    def warn(self, kind: str, message: str) -> None:
        self.events.append({"kind": kind, "message": message})


def join(
    delivery: Delivery, ledger: Ledger, n_items: int, item_ids: ItemIds, *, adds_items: bool = True
) -> Joined:
    """Nothing is written here.

    Args:
        delivery: What has come.
        ledger: What came before.
        n_items: The items in the stream so far.
        item_ids: Whether an id means one item in all files.
        adds_items: False for a file whose traffic has been counted, and that is read again.
    """
    joined = Joined()
    merged: dict[int, tuple[ItemRecord, str | None, dict[str, float]]] = {}
    conflicts, late_experts = [], set()
    widened: set[int] = set()  # the items that gain an answer
    for new, old in zip(
        delivery.records, _earlier(delivery, ledger, item_ids, joined), strict=True
    ):
        if old is None and adds_items:
            merged[id(new)] = (new, None, {})
        elif old is not None and old.answers_agree(new) and old.labels_agree(new):
            merged.setdefault(id(old), (old, old.to_json(), old.outcomes))
            if old.answers and not new.grades:
                late_experts |= new.answers.keys() - old.answers.keys()
            if new.answers.keys() - old.answers.keys():
                widened.add(id(old))
            old.fill_from(new)
        elif old is not None:
            conflicts.append(new)
    if conflicts:
        joined.warn("items.conflict", _conflict_message(delivery, conflicts))
    if late_experts:
        log.warning(
            "%s adds answers of %s to items that were counted before. Shifts in those answers are "
            "not watched. For that, put all the answers to an item in one file.",
            *(delivery.title, ", ".join(sorted(late_experts))),
        )
    _grade(delivery, [record for record, *_ in merged.values()], ledger, joined)

    for record, before, known in merged.values():
        if record.to_json() == before:
            joined.repeated += 1
            continue
        joined.changed.append(record)
        if is_new := record.number is None and bool(record.answers):
            record.number = n_items = n_items + 1
        outcomes = {name: right for name, right in record.outcomes.items() if name not in known}
        if is_new or outcomes or id(record) in widened:
            joined.arrivals.append(Arrival(record, is_new, outcomes))
    # A file of labels may be sorted by anything, even by whether they are right.
    joined.arrivals.sort(key=lambda arrival: arrival.record.number or 0)
    return joined


def _earlier(
    delivery: Delivery, ledger: Ledger, item_ids: ItemIds, joined: Joined
) -> list[ItemRecord | None]:
    """The ledger's record of each item in the delivery, if it has one."""
    records = delivery.records
    if records and records[0].journal:
        return _earlier_of_journal(records, ledger)
    if not delivery.has_traffic:
        _check_labels_can_be_joined(delivery, ledger, item_ids)
    if item_ids == "per-file":
        return [None] * len(records)
    if not delivery.has_ids:
        return _by_runs(records, ledger)
    by_id = [ledger.item(record.name) for record in records]
    pairs = [(old, new) for old, new in zip(by_id, records, strict=True) if old and old.answers]
    if item_ids == "global" or not delivery.has_traffic or not pairs:
        return by_id
    from_the_start = repeats.starts_counting(records)
    if not repeats.ids_are_reused(pairs, from_the_start=from_the_start):
        return by_id
    message = (
        f"{delivery.title} has other answers under ids that earlier items had, as in "
        f"{pairs[0][1].name}, so they count as new items. If an id always means one item, set "
        "item_ids to global."
    )
    if ledger.state(HAS_LABEL_FILES):
        joined.warn("items.conflict", f"{message} Labels may have been joined to the wrong items.")
    elif from_the_start:
        log.info("%s", message)
    else:
        joined.warn("items.conflict", message)
    return _by_runs(records, ledger)


def _earlier_of_journal(records: list[ItemRecord], ledger: Ledger) -> list[ItemRecord | None]:
    """A journal's ids are its own. Files may hold its exports, or other items under those ids."""
    found = [
        ledger.item_from(record.journal, record.name) or ledger.item_from(None, record.name)
        for record in records
    ]
    pairs = [(old, new) for old, new in zip(found, records, strict=True) if old and old.answers]
    of_files = [(old, new) for old, new in pairs if not old.journal]
    are_others = repeats.ids_are_reused(of_files, from_the_start=True)

    def is_same(old: ItemRecord, new: ItemRecord) -> bool:
        if are_others and old.answers and not old.journal:
            return False
        return old.answers_agree(new)  # a journal that was restored from a backup reuses ids

    return [
        old if old and is_same(old, new) else None for old, new in zip(found, records, strict=True)
    ]


def _by_runs(records: list[ItemRecord], ledger: Ledger) -> list[ItemRecord | None]:
    numbers, fingerprints = ledger.fingerprints(max(_ITEMS_SEARCHED, len(records)))
    places = repeats.repeated_runs(fingerprints, list(map(repeats.fingerprint, records)))
    found = {place: ledger.item_at(numbers[place]) for place in set(places.values())}
    return [found[places[place]] if place in places else None for place in range(len(records))]


def _check_labels_can_be_joined(delivery: Delivery, ledger: Ledger, item_ids: ItemIds) -> None:
    advice = "Put the labels in the file with their traffic, or give each item an id of its own."
    if item_ids == "per-file":
        raise MetasenseError(
            f"{delivery.title} has labels alone, and item_ids is per-file. {advice}"
        )
    if item_ids == "auto":
        for record in delivery.records:
            if ledger.is_reused(record.name):
                raise MetasenseError(
                    f"{delivery.title} has a label for {record.name}, and several items have had "
                    f"that id. {advice} To join them to the latest, set item_ids to global."
                )


def _conflict_message(delivery: Delivery, conflicts: list[ItemRecord]) -> str:
    example = f", as item {conflicts[0].name} does" if conflicts[0].name else ""
    advice = " If they are new items, set item_ids to per-file." if delivery.has_traffic else ""
    return (
        f"In {delivery.title}, {len(conflicts):,} of {len(delivery.records):,} items contradict an "
        f"earlier answer or label{example}. They are left out, and the earlier ones stand.{advice}"
    )


def _grade(delivery: Delivery, records: list[ItemRecord], ledger: Ledger, joined: Joined) -> None:
    """Turn labels, and grades of the selected answer, into grades of experts."""
    answered = [record for record in records if record.answers]
    unselected, unpredicted = [], []
    for record in answered:
        if record.selected_correct is not None and record.served:
            record.grades.setdefault(record.served, record.selected_correct)
        elif record.selected_correct is not None and record.label is None:
            unselected.append(record)
    try:
        grade_by_labels(answered, lambda: ledger.latest(_ITEMS_THAT_SHOW_CODES))
    except MetasenseError as error:
        joined.warn("labels.unusable", f"With {delivery.title}, labels are left out: {error}")
    for record in answered:
        has_prediction = any(answer.prediction is not None for answer in record.answers.values())
        if record.label is not None and not record.outcomes and not has_prediction:
            unpredicted.append(record)

    for unusable, cause in (
        (unselected, "several answers and none selected. Give each grade its expert"),
        (unpredicted, "no prediction to compare it with. Give a column named correct"),
    ):
        if unusable:
            joined.warn(
                "labels.unusable",
                f"With {delivery.title}, {len(unusable):,} items such as {unusable[0].name} have a "
                f"label, but {cause}.",
            )
