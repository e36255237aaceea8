"""The contract of an expert, as checks that need no test runner."""

import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from metasense.errors import MetasenseError, first_line
from metasense.experts.answers import ask_in_batches, trial_frame
from metasense.experts.costs import stated_costs
from metasense.experts.expert import Expert, ExpertAnswer, ExpertItem

_N_ASKED = 8
# Batches of different sizes round differently.
_TOLERANCE = 1e-3


def check_expert(
    make_expert: Callable[[], Expert], items: Sequence[ExpertItem], labels: Sequence[str]
) -> None:
    """Check that an expert keeps the promises that the pipeline relies on.

    It must give one valid answer for each item, whatever else is in the batch; answer alike after
    two fits on the same examples, and whatever it was fitted on before; state valid costs; and
    answer alike once saved and loaded. How accurate it is does not matter.

    Args:
        make_expert: Makes a new, unfitted expert, as its class does.
        items: A few dozen items of two or more classes. The expert is asked eight of them, and
            fitted on the rest.
        labels: The right class of each item.

    Raises:
        MetasenseError: With a line for each broken promise.
    """
    sample = _ExpertSample.split(make_expert, items, labels)
    failures = []
    for promise, check in _CHECKS.items():
        try:
            check(sample)
        except Exception as error:  # users' code may raise anything
            kind = "" if isinstance(error, MetasenseError) else f"{type(error).__name__}: "
            failures.append(f"An expert must {promise}. {kind}{first_line(error)}.")
            if check is _check_answers:  # all the others would fail with it
                raise MetasenseError(failures[0]) from error
    if failures:
        raise MetasenseError("\n".join(failures))


@dataclass(frozen=True)
class _ExpertSample:
    make_expert: Callable[[], Expert]
    classes: list[str]
    examples: list[ExpertItem]
    example_labels: list[str]
    asked: list[ExpertItem]
    asked_labels: list[str]

    @classmethod
    def split(
        cls, make_expert: Callable[[], Expert], items: Sequence[ExpertItem], labels: Sequence[str]
    ) -> "_ExpertSample":
        classes = list(dict.fromkeys(labels))
        if len(items) != len(labels) or len(items) < 2 * _N_ASKED or len(classes) < 2:
            raise MetasenseError(
                f"check_expert needs {2 * _N_ASKED} or more items of two or more classes, and a "
                "label for each."
            )
        order = np.random.default_rng(0).permutation(len(items))
        asked, kept = order[:_N_ASKED], order[_N_ASKED:]
        return cls(
            make_expert,
            classes,
            examples=[items[row] for row in kept],
            example_labels=[labels[row] for row in kept],
            asked=[items[row] for row in asked],
            asked_labels=[labels[row] for row in asked],
        )

    def fitted(self, expert: Expert | None = None) -> Expert:
        if expert is None:
            expert = self.make_expert()
        expert.fit(self.examples, self.example_labels, self.classes)
        return expert

    def answers(self, expert: Expert, batch_size: int = _N_ASKED) -> list[ExpertAnswer]:
        return ask_in_batches(expert, self.asked, self.classes, batch_size)

    def require_same(self, first: Sequence[ExpertAnswer], second: Sequence[ExpertAnswer]) -> None:
        for item, one, other in zip(self.asked, first, second, strict=True):
            if one.prediction != other.prediction or not _numbers_are_close(one, other):
                raise MetasenseError(f"It gave {item.id} both {one} and {other}")


def _numbers_are_close(one: ExpertAnswer, other: ExpertAnswer) -> bool:
    first, second = (
        np.array([a.confidence, a.score, *(a.probabilities or ())], dtype=float)
        for a in (one, other)
    )
    return len(first) == len(second) and np.allclose(
        first, second, rtol=_TOLERANCE, atol=_TOLERANCE, equal_nan=True
    )


def _check_answers(sample: _ExpertSample) -> None:
    answers = sample.answers(sample.fitted())
    trial_frame("checked", sample.asked, sample.asked_labels, answers)


def _check_batches(sample: _ExpertSample) -> None:
    expert = sample.fitted()
    sample.require_same(sample.answers(expert), sample.answers(expert, batch_size=1))


def _check_repeated_fit(sample: _ExpertSample) -> None:
    sample.require_same(sample.answers(sample.fitted()), sample.answers(sample.fitted()))


def _check_earlier_fit(sample: _ExpertSample) -> None:
    classes = sample.classes
    next_class = dict(zip(classes, [*classes[1:], classes[0]], strict=True))
    wrong_labels = [next_class[label] for label in sample.example_labels]
    used = sample.make_expert()
    used.fit(sample.examples, wrong_labels, classes[::-1])
    sample.require_same(sample.answers(sample.fitted()), sample.answers(sample.fitted(used)))


def _check_costs(sample: _ExpertSample) -> None:
    expert = sample.fitted()
    item = sample.asked[0]
    of_one, of_two = stated_costs(expert, [item]), stated_costs(expert, [item, item])
    for unit, cost in of_one.items():
        # Nearer to the same than to double.
        if of_two[unit] > 1.5 * cost:
            raise MetasenseError(f"In {unit}, it gave {cost} for an item, {of_two[unit]} for two")


def _check_saving(sample: _ExpertSample) -> None:
    saved, loaded = sample.fitted(), sample.make_expert()
    with tempfile.TemporaryDirectory() as folder:
        saved.save(Path(folder))
        loaded.load(Path(folder))
        sample.require_same(sample.answers(saved), sample.answers(loaded))


_CHECKS = {
    "give one valid answer for each item": _check_answers,
    "answer an item alike in any batch": _check_batches,
    "fit alike each time": _check_repeated_fit,
    "forget an earlier fit": _check_earlier_fit,
    "state the mean cost of an item": _check_costs,
    "answer alike once saved and loaded": _check_saving,
}
