"""Generated questions whose answers can be checked, from easy to hard."""

import itertools
from collections.abc import Callable, Iterator

import numpy as np

from metasense.datasets.question import Question

_N_CHOICES = 4
_PLACES = ["first", "second", "third", "last"]
# The question, its right answer, and its choices.
_Draft = tuple[str, int, list[int]]


def generated_questions(rng: np.random.Generator) -> Iterator[Question]:
    """An endless supply, each text once."""
    seen = set()
    for attempt in itertools.count():
        # The numbers grow slowly, so that the supply of new questions never runs out.
        largest = int(rng.choice([10, 30, 100])) + attempt // 500
        text, answer, choices = _KINDS[rng.integers(len(_KINDS))](rng, largest)
        if text not in seen:
            seen.add(text)
            # Without the full stop, "1" would always be likelier than "12".
            written = [f"{choice}." for choice in choices]
            yield Question(
                f"generated/{attempt}", "generated", text, written, choices.index(answer)
            )


def _sum(rng: np.random.Generator, largest: int) -> _Draft:
    a, b = rng.integers(2, largest, 2).tolist()
    return f"What is {a} + {b}?", a + b, _around(a + b, rng)


def _product(rng: np.random.Generator, largest: int) -> _Draft:
    a, b = rng.integers(2, [10, largest]).tolist()
    return f"What is {a} times {b}?", a * b, _around(a * b, rng)


def _sequence(rng: np.random.Generator, largest: int) -> _Draft:
    start, step = rng.integers(1, [largest, 6]).tolist()
    *shown, answer = (start + step * place for place in range(5))
    return f"What number comes next: {_listed(shown)}?", answer, _around(answer, rng)


def _extreme(rng: np.random.Generator, largest: int) -> _Draft:
    numbers = rng.choice(largest, _N_CHOICES, replace=False).tolist()
    word, answer = ("largest", max(numbers)) if rng.random() < 0.5 else ("smallest", min(numbers))
    return f"Which is the {word} of {_listed(numbers)}?", answer, numbers


def _place(rng: np.random.Generator, largest: int) -> _Draft:
    numbers = rng.choice(largest, _N_CHOICES, replace=False).tolist()
    place = int(rng.integers(_N_CHOICES))
    return f"Which number comes {_PLACES[place]} in {_listed(numbers)}?", numbers[place], numbers


def _around(answer: int, rng: np.random.Generator) -> list[int]:
    """The answer is equally likely at each rank, so the choices alone do not give it away."""
    lowest = answer - int(rng.integers(_N_CHOICES))
    return list(range(lowest, lowest + _N_CHOICES))


def _listed(numbers: list[int]) -> str:
    return ", ".join(map(str, numbers))


_KINDS: list[Callable[[np.random.Generator, int], _Draft]] = [
    *(_sum, _product, _sequence, _extreme, _place)
]
