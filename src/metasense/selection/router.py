"""The router: choose an expert from the input alone, and run that one."""

import base64
import logging
import math
import zlib
from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from metasense.arrays import Floats
from metasense.errors import MetasenseError
from metasense.selection.input_features import Input
from metasense.selection.pacing import Pacer
from metasense.selection.policy import Choice, Feedback, Item, Policy, PolicySetup
from metasense.selection.quality_model import Estimate, QualityModel

_STATE_FORMAT = 2
_MEMORIES = 5  # words are sparse, so their model lasts this many times `memory`
_OPTIMISM = 1.0  # in SDs of the expected outcome, so that an expert long unseen is tried again
_LOG_ODDS_PER_SD_OF_CONFIDENCE = 0.7
_LEAST_CHANCE = 0.02
log = logging.getLogger(__name__)


class Router(Policy):
    """Runs the expert with the best expected outcome on this input, less the price of its cost.

    In the burn-in it runs them all. Later it runs a second only if the first gives no answer.
    """

    name = "router"
    uses_settings = ("feedback", "delay", "labelled", "memory", "budget")
    needs_budget = False
    needs_input = True

    def __init__(self, setup: PolicySetup) -> None:
        super().__init__(setup)
        self._places = {name: place for place, name in enumerate(setup.experts)}
        self._pacer = None
        if setup.costs is not None and setup.settings.budget is not None:
            costs = np.array([setup.costs[name] for name in setup.experts])
            self._pacer = Pacer(costs, setup.settings.budget)
        # Each expert's recent calls, and those that gave no answer.
        self._calls = np.zeros((len(setup.experts), 2))
        # The first input settles whether it reads texts or embeddings.
        self._model = self._new_model(embedding_size=0)
        self._has_had_input = False
        self._has_warned = False
        self._latest: tuple[Input | None, Estimate] | None = None  # spares finding it again

    def expected_outcomes(self, input: Input | None) -> Floats:
        """Each expert's chance of being right on this input, or its expected quality."""
        return self._estimate(input).mean

    def next_expert(self, item: Item) -> str | None:
        values = self._values(item.input)  # first, so that a bad input costs no call
        if self._in_burn_in(item):
            return super().next_expert(item)
        if item.answers:
            return None
        if self._pacer:
            can_pay = self._pacer.affordable(item.cost or 0)
            values = np.where(can_pay, self._pacer.net_values(values), -np.inf)
        for name in item.asked:
            values[self._places[name]] = -np.inf
        best = int(values.argmax())
        return item.experts[best] if values[best] > -np.inf else None

    def select(self, item: Item) -> Choice:
        expected = self.expected_outcomes(item.input)
        expert = max(item.answers, key=lambda name: expected[self._places[name]])
        return Choice(expert, log_odds=self.reassess(item, expert))

    def reassess(self, item: Item, expert: str | None) -> float | None:
        if expert is None:
            return None
        place = self._places[expert]
        chance = self.expected_outcomes(item.input)[place]
        chance = min(max(chance, _LEAST_CHANCE), 1 - _LEAST_CHANCE)
        by_confidence = _LOG_ODDS_PER_SD_OF_CONFIDENCE * item.record.centred[place]
        return math.log(chance / (1 - chance)) + by_confidence

    def pay(self, item: Item) -> None:
        if item.input is None:
            self._warn_of_no_input()
        elif not self._has_had_input:
            self._has_had_input = True
            if size := _embedding_size(item.input):
                self._model, self._latest = self._new_model(size), None
        if self._pacer:
            if not self._in_burn_in(item):
                self._pacer.pay(item.cost or 0)
            self._pacer.observe(self._values(item.input))
        self._calls *= 1 - 1 / self.setup.settings.memory
        for name in item.asked:
            self._calls[self._places[name]] += (1, name not in item.answers)

    def limit_savings(self) -> None:
        if self._pacer:
            self._pacer.limit_savings()

    def learn(self, item: Item, feedback: Feedback) -> None:
        outcomes = np.array(feedback.record.correct[:])
        self._model.learn(_as_array(item.input), self._estimate(item.input), outcomes)
        self._latest = None

    def state(self) -> dict[str, Any]:
        return {
            "format": _STATE_FORMAT,
            "embedding_size": self._model.embedding_size if self._has_had_input else None,
            **{name: _packed(array) for name, array in self._arrays().items()},
        }

    def restore(self, state: Mapping[str, Any]) -> None:
        if state["format"] > _STATE_FORMAT:
            raise MetasenseError(f"it has router format {state['format']}, so upgrade metasense")
        self._has_had_input = state["embedding_size"] is not None
        self._model, self._latest = self._new_model(int(state["embedding_size"] or 0)), None
        # A new expert's arrays, or a new budget's, start afresh.
        for name, array in self._arrays().items():
            if name in state:
                _unpack(state[name], _stored_part(name, array, state["format"]))
        self._model.solve()

    def inherit(self, earlier: Self) -> None:
        self.restore(earlier.state())

    def _arrays(self) -> dict[str, NDArray[Any]]:
        """Views of all that it has learned. What is one expert's is called NAME/EXPERT."""
        parts: list[QualityModel | Pacer] = [self._model, *([self._pacer] if self._pacer else [])]
        arrays = {f"calls/{expert}": self._calls[place] for expert, place in self._places.items()}
        for part in parts:
            arrays |= part.shared_arrays()
            for expert, place in self._places.items():
                arrays |= {f"{name}/{expert}": own for name, own in part.arrays_of(place).items()}
        return arrays

    def _new_model(self, embedding_size: int) -> QualityModel:
        memory = _MEMORIES * self.setup.settings.memory
        return QualityModel(len(self._places), embedding_size, memory)

    def _values(self, input: Input | None) -> Floats:
        estimate = self._estimate(input)
        calls, misses = self._calls.T
        answer_rate = 1 - misses / (calls + 1)
        return answer_rate * (estimate.mean + _OPTIMISM * estimate.sd)

    def _estimate(self, input: Input | None) -> Estimate:
        if self._latest and self._latest[0] is input:
            return self._latest[1]
        size, learned_size = _embedding_size(input), self._model.embedding_size
        if input is not None and size != learned_size:
            if self._has_had_input:
                raise MetasenseError(
                    f"The router's input is {_kind(size)}, and its first was {_kind(learned_size)}."
                )
            return self._model.estimate(None)
        self._latest = (input, self._model.estimate(_as_array(input)))
        return self._latest[1]

    def _in_burn_in(self, item: Item) -> bool:
        return item.number < self.setup.settings.burn_in

    def _warn_of_no_input(self) -> None:
        if not self._has_warned:
            log.warning("An item has no input, so the router goes by the experts' usual outcomes.")
        self._has_warned = True


def _as_array(input: Input | None) -> str | Floats | None:
    return input if input is None or isinstance(input, str) else np.asarray(input, dtype=float)


def _embedding_size(input: Input | None) -> int:
    return 0 if input is None or isinstance(input, str) else len(input)


def _kind(embedding_size: int) -> str:
    return f"an embedding of {embedding_size} numbers" if embedding_size else "text"


def _stored_part(name: str, array: NDArray[Any], state_format: int) -> NDArray[Any]:
    """A view of what this format holds of the array. Format 1 lacks the regressions' last term."""
    if state_format == 1 and name.startswith("regression."):
        return array[(slice(-1),) * array.ndim]
    return array


def _packed(array: NDArray[Any]) -> str:
    """Its little-endian bytes, compressed, in Base64: a quarter of the size of JSON's numbers."""
    raw = array.astype(array.dtype.newbyteorder("<")).tobytes()
    return base64.b64encode(zlib.compress(raw, level=1)).decode()


def _unpack(text: str, array: NDArray[Any]) -> None:
    """The reverse of `_packed`, into an array of the same shape and type."""
    try:
        raw = zlib.decompress(base64.b64decode(text))
        array[:] = np.frombuffer(raw, array.dtype.newbyteorder("<")).reshape(array.shape)
    except (ValueError, zlib.error) as error:
        raise MetasenseError("what it learned does not fit its arguments") from error
