"""Teach a live arbiter from recorded trials."""

import logging
import math
from collections import deque
from collections.abc import Collection, Sequence
from dataclasses import replace

from metasense.arrays import Bools
from metasense.errors import MetasenseError
from metasense.selection.abstention import Abstention
from metasense.selection.answers import Key
from metasense.selection.dispatch import skip
from metasense.selection.engine import Engine
from metasense.selection.grading import as_outcome
from metasense.selection.policy import Item, PolicySetup, asks_in_turn
from metasense.selection.runs import lack_of_confidence, recorded_answer
from metasense.trials.matrix import AnswerMatrix

log = logging.getLogger(__name__)


def teach(
    engine: Engine, rule: Abstention, matrix: AnswerMatrix, labelled: Bools, delay: int = 0
) -> None:
    """Decide and learn each item as a replay does, and then learn the labels that are still due.

    A call that the matrix lacks counts as never made. The policy's savings were not made from the
    user's budget, so it keeps only its reserve.
    """
    if reason := lack_of_confidence(matrix, type(engine.policy)):
        raise MetasenseError(f"{engine.policy.name} {reason}.")
    recorded = matrix.recorded
    waiting: deque[tuple[int, Item, bool]] = deque()

    def learn_oldest() -> None:
        row, item, abstained = waiting.popleft()
        if not labelled[row]:
            return
        known = dict(zip(matrix.experts, matrix.correct[row].tolist(), strict=True))
        outcomes = [known.get(name, math.nan) for name in item.experts]
        outcome = engine.learn(item, outcomes, math.nan, matrix.label_of(row))
        if item.answers and not math.isnan(outcome):
            rule.learn(item.record.p_correct, abstained, as_outcome(outcome))

    for row in range(len(matrix)):
        item = _asked_item(engine, matrix, row, recorded[row])
        engine.decide(item)
        abstained = not item.answers or bool(rule.abstains(item.record.p_correct))
        waiting.append((row, item, abstained))
        if len(waiting) > delay:
            learn_oldest()
    while waiting:
        learn_oldest()
    engine.policy.limit_savings()
    _warn_of_burn_in(engine)


def _asked_item(engine: Engine, matrix: AnswerMatrix, row: int, recorded: Bools) -> Item:
    """With the answers that the policy wants, from the experts that `recorded` marks."""
    places = {name: place for place, name in enumerate(matrix.experts) if recorded[place]}
    item = engine.begin(None if matrix.input is None else matrix.input[row])
    while (expert := engine.next_expert(item)) is not None:
        if expert in places:
            engine.tell(item, expert, recorded_answer(matrix, row, places[expert]))
        else:
            skip(engine, item, expert)
    # Or the policy would learn that those experts fail.
    for expert in set(item.asked) - places.keys():
        item.asked.remove(expert)
        item.record.asked[item.experts.index(expert)] = 0
    return item


def _warn_of_burn_in(engine: Engine) -> None:
    burn_in, n_decided = engine.setup.settings.burn_in, int(engine.compiled.arrays["decided"][0])
    if n_decided < burn_in and not asks_in_turn(type(engine.policy)):
        log.warning(
            "The burn-in is %d items, and the arbiter has had %d. So on the next %d it may run "
            "every expert, and no budget applies.",
            *(burn_in, n_decided, burn_in - n_decided),
        )


def fitted_to(matrix: AnswerMatrix, setup: PolicySetup, active: Collection[str]) -> AnswerMatrix:
    """A table's answers as this arbiter takes them: its experts, its costs and its classes."""
    present = [name for name in matrix.experts if name in active]
    if not present:
        raise MetasenseError(f"{matrix.title} has none of the experts {', '.join(active)}.")
    if absent := [name for name in active if name not in present]:
        log.warning(
            "%s has no answers of %s, so it teaches nothing of them. Its experts are %s.",
            *(matrix.title, ", ".join(absent), ", ".join(matrix.experts[:30])),
        )
    matrix = matrix.of(present).with_costs(setup.costs)
    if matrix.has_confidence and matrix.ratings != setup.ratings:
        kind = "rating" if matrix.ratings else "probability"
        raise MetasenseError(f"{matrix.title} needs an arbiter with confidence_kind={kind!r}.")
    if not setup.classes:
        return replace(matrix, probabilities=None)
    _check_classes(matrix, setup.classes)
    # A table's names are all text, and an arbiter's classes may be numbers.
    names = (*setup.classes, *matrix.names[len(setup.classes) :])
    return replace(matrix, names=names)  # type: ignore[arg-type]


def _check_classes(matrix: AnswerMatrix, classes: Sequence[Key]) -> None:
    if matrix.probabilities is None:
        raise MetasenseError(f"The arbiter has classes, and {matrix.title} has no probabilities.")
    if matrix.classes != tuple(map(str, classes)):
        raise MetasenseError(
            f"The probabilities in {matrix.title} are of other classes than the arbiter's, or in "
            f"another order. They start with {', '.join(matrix.classes[:5])}."
        )
