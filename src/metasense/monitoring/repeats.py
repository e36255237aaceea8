"""Tell which of a file's items the monitor has had before.

An id tells, unless each file numbers its items anew. Then, and without ids, only a run of the same
answers in the same order does.
"""

import hashlib
import math
import operator
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from typing import Any

from metasense.monitoring.records import ItemRecord, RecordedAnswer

Pair = tuple[ItemRecord, ItemRecord]  # an earlier item, and one in the file with the same id

# Fewer contradictions than this are retries or corrections, unless the ids start again.
_FEWEST_CONTRADICTIONS = 10
# Rows are numbered from 0, from 1, or from 2 below a header.
_HIGHEST_FIRST_NUMBER = 2
_LEAST_KAPPA = 0.3
# Two stretches of different traffic are alike at a given place once in 2**40 times.
_BITS_OF_PROOF = 40
_LONGEST_PROOF = 200


def fingerprint(record: ItemRecord) -> int:
    """Of its answers alone, since an export may add the labels to the same traffic."""
    answers = sorted(
        (name, answer.confidence and round(answer.confidence, 6), answer.prediction)
        for name, answer in record.answers.items()
    )
    digest = hashlib.blake2b(repr(answers).encode(), digest_size=7).digest()
    return int.from_bytes(digest)


def starts_counting(records: Sequence[ItemRecord]) -> bool:
    """Whether the ids are numbers from the start, as in 0, 1, 2 or q1, q2, q3."""
    found = [re.fullmatch(r"\D*(\d{1,18})", record.name or "") for record in records]
    numbers = [int(match[1]) for match in found if match]
    return len(numbers) == len(records) and min(numbers) <= _HIGHEST_FIRST_NUMBER


def ids_are_reused(pairs: Sequence[Pair], *, from_the_start: bool) -> bool:
    """Whether the file's ids stand for other items than they did before."""
    other_answers = sum(not old.answers_agree(new) for old, new in pairs)
    other_labels = sum(not old.labels_agree(new) for old, new in pairs)
    if max(other_answers, other_labels) < (1 if from_the_start else _FEWEST_CONTRADICTIONS):
        return False
    if _agree_beyond_chance(pairs, lambda record: record.answers, RecordedAnswer.agrees_with):
        return False
    # Where all confidences are the same, or there are none, only the grades can tell.
    return other_answers > 0 or not _agree_beyond_chance(pairs, lambda r: r.grades, operator.eq)


def _agree_beyond_chance(
    pairs: Sequence[Pair],
    by_expert: Callable[[ItemRecord], dict[str, Any]],
    agree: Callable[[Any, Any], bool],
) -> bool:
    """Chance is how often a value agrees with the same expert's on the neighbouring item."""
    values = defaultdict(list)
    for old, new in pairs:
        for name in by_expert(old).keys() & by_expert(new).keys():
            values[name].append((by_expert(old)[name], by_expert(new)[name]))
    total = observed = chance = 0
    for own in values.values():
        total += len(own)
        observed += sum(agree(old, new) for old, new in own)
        chance += sum(agree(old, own[place - 1][1]) for place, (old, _) in enumerate(own))
    if total == chance:
        return False
    standard_error = math.sqrt(2 * chance * (1 - chance / total))
    return observed - chance > max(_LEAST_KAPPA * (total - chance), 3 * standard_error)


def repeated_runs(earlier: Sequence[int], later: Sequence[int]) -> dict[int, int]:
    """For each of the later fingerprints that is part of a repeated run, its earlier place."""
    counts = Counter([*earlier, *later])
    bits = {value: math.log2(counts.total() / count) for value, count in counts.items()}
    starts = {run: place for place in range(len(earlier)) if (run := _proof(earlier, place, bits))}
    places: dict[int, int] = {}
    for start in range(len(later)):
        if start in places or (found := starts.get(_proof(later, start, bits))) is None:
            continue
        shift, place = found - start, start
        while place < len(later) and place + shift < len(earlier):
            if later[place] != earlier[place + shift]:
                break
            places[place] = place + shift
            place += 1
    return places


def _proof(values: Sequence[int], start: int, bits: dict[int, float]) -> tuple[int, ...]:
    """The shortest run from here that chance would not repeat. Empty if there is none.

    A value counts once in a row, since an outage gives the same rare answer many times.
    """
    total = 0.0
    for place in range(start, min(start + _LONGEST_PROOF, len(values))):
        if place == start or values[place] != values[place - 1]:
            total += bits[values[place]]
        if total >= _BITS_OF_PROOF:
            return tuple(values[start : place + 1])
    return ()
