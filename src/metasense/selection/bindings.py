"""The compiled core's functions and memory, through ctypes. core/api.cpp is the other side."""

import ctypes
import itertools
import math
import struct
import weakref
from collections.abc import Callable, Mapping, Sequence
from ctypes import byref, c_bool, c_char_p, c_double, c_int, c_int64, c_void_p
from functools import cache, cached_property
from typing import Any

import numpy as np

from metasense.arrays import Floats
from metasense.errors import MetasenseError, first_line
from metasense.selection.build import compiled_core
from metasense.selection.policy import Policy, PolicySetup

# An item's record, as core/item.hpp lays it out. A replay gives back the decision's part.
DECISION_FIELDS = ("chosen", "answer", "p_correct", "cost")
_SCALAR_FIELDS = (*DECISION_FIELDS, "number", "belief", "proposal", "leader")
_EXPERT_FIELDS = ("asked", "confidence", "score", "prediction", "centred", "meta_d", "support")

_GIVEN_SETTINGS = (
    "burn_in",
    "seed",
    "memory",
    "alpha",
    "sigma",
    "epsilon",
    "window",
    "update_every",
)
_DERIVED_SETTINGS = (
    *("experts", "classes", "ratings", "budget", "use_meta_d"),
    *("policy_sees_chosen_only", "meta_d_sees_chosen_only"),
)
_STREAM_ARRAYS = (
    *("answered", "confidence", "correct", "labelled"),
    *("score", "prediction", "probabilities", "label", "meta_d", "cost", "decisions"),
)
# Fields that an earlier release did not save. They start afresh.
_LATER_FIELDS = ("vote.", "ratings.", "answers.ease_shift")
# Each function's result, and then its arguments.
_SIGNATURES: dict[str, tuple[Any, ...]] = {
    "engine_create": (c_void_p, c_void_p),
    "engine_destroy": (None, c_void_p),
    "engine_state": (c_void_p, c_void_p),
    "engine_begin": (None, c_void_p, c_void_p),
    "engine_tell": (None, c_void_p, c_void_p, c_char_p, c_void_p),
    "engine_decide": (None, c_void_p, c_void_p),
    "engine_learn": (c_bool, c_void_p, c_void_p, c_void_p),
    "policy_create": (c_void_p, c_char_p, c_void_p),
    "policy_destroy": (None, c_void_p),
    "policy_state": (c_void_p, c_void_p),
    "policy_next_expert": (c_int, c_void_p, c_void_p),
    "policy_select": (None, c_void_p, c_void_p),
    "policy_pay": (None, c_void_p, c_void_p),
    "policy_reassess": (None, c_void_p, c_void_p),
    "policy_learn": (None, c_void_p, c_void_p, c_void_p),
    "state_field": (c_int, c_void_p, c_int, c_void_p, c_void_p, c_void_p),
    "replay": (c_bool, c_void_p, c_void_p, c_void_p),
}

# Mirrors `Reply` in core/item.hpp. ctypes takes one argument faster than six.
pack_reply = struct.Struct("qqdddd").pack


class CoreSettings(ctypes.Structure):
    """Mirrors `Settings` in core/setup.hpp."""

    _fields_ = (
        *((name, c_double) for name in _GIVEN_SETTINGS + _DERIVED_SETTINGS),
        ("costs", ctypes.POINTER(c_double)),
    )


class CoreStream(ctypes.Structure):
    """Mirrors `Stream` in core/replay.hpp."""

    _fields_ = (
        ("items", c_int64),
        ("delay", c_int64),
        *((name, c_void_p) for name in _STREAM_ARRAYS),
    )


@cache
def core() -> ctypes.CDLL:
    """The core's library, compiled first if need be."""
    path = compiled_core()
    try:
        library = ctypes.CDLL(str(path))
    except OSError as error:
        raise MetasenseError(
            f"The compiled selection policies did not load: {first_line(error)}. Delete {path}. "
            "If that does not help, set METASENSE_CACHE_DIR to a folder where programs may run, "
            "and CXX to a 64-bit compiler."
        ) from error
    for name, (result, *arguments) in _SIGNATURES.items():
        function = getattr(library, name)
        function.restype = result
        function.argtypes = arguments
    return library


def core_settings(policy: type[Policy], setup: PolicySetup, n_classes: int) -> CoreSettings:
    """`n_classes` is 0 unless the core is to keep the answers' probabilities."""
    settings = setup.settings
    feedback = settings.feedback or policy.default_feedback
    costs = [setup.costs[name] if setup.costs else 0 for name in setup.experts]
    return CoreSettings(
        **{name: getattr(settings, name) for name in _GIVEN_SETTINGS},
        experts=len(setup.experts),
        classes=n_classes,
        ratings=setup.ratings,
        budget=settings.budget or 0,
        use_meta_d=policy.uses_meta_d,
        policy_sees_chosen_only=feedback != "full",
        meta_d_sees_chosen_only=feedback == "chosen",
        costs=(c_double * len(costs))(*costs),
    )


@cache
def record_type(n_experts: int, n_classes: int) -> type[ctypes.Structure]:
    """The memory behind `Item` in core/item.hpp."""

    class ItemRecord(ctypes.Structure):
        _fields_ = (
            *((name, c_double) for name in _SCALAR_FIELDS),
            *((name, c_double * n_experts) for name in _EXPERT_FIELDS),
            ("log_probabilities", c_double * (n_experts * n_classes)),
        )

    return ItemRecord


@cache
def feedback_type(n_experts: int) -> type[ctypes.Structure]:
    """The memory behind `feedback_in` in core/api.cpp."""

    class FeedbackRecord(ctypes.Structure):
        _fields_ = (
            ("choice_correct", c_double),
            ("label", c_double),
            ("correct", c_double * n_experts),
        )

    return FeedbackRecord


def record_by_name(record: Any) -> dict[str, Any]:
    """An item's record for JSON, with None for NaN."""
    scalars = _without_nan([getattr(record, name) for name in _SCALAR_FIELDS])
    named: dict[str, Any] = dict(zip(_SCALAR_FIELDS, scalars, strict=True))
    for name in (*_EXPERT_FIELDS, "log_probabilities"):
        named[name] = _without_nan(getattr(record, name)[:])
    return named


def fill_record(record: Any, named: Mapping[str, Any]) -> None:
    """The reverse of `record_by_name`."""
    for name in _SCALAR_FIELDS:
        setattr(record, name, math.nan if named[name] is None else named[name])
    for name in (*_EXPERT_FIELDS, "log_probabilities"):
        values = getattr(record, name)
        if len(named[name]) != len(values):
            raise MetasenseError("an item that waits for feedback does not fit its arguments")
        values[:] = np.array(named[name], dtype=float).tolist()


class CoreObject:
    """An engine or a policy in the core's memory, which is freed with this object.

    Attributes:
        handle: Its address.
    """

    def __init__(
        self,
        handle: int | None,
        destroy: Callable[[int], None],
        state_of: Callable[[int], int],
        experts: Sequence[str],
    ) -> None:
        if not handle:
            raise MetasenseError(f"Memory ran out for a policy over {len(experts)} experts.")
        weakref.finalize(self, destroy, handle).atexit = False
        self.handle = handle
        self._state = state_of(handle)
        self._experts = experts

    @cached_property
    def arrays(self) -> dict[str, Floats]:
        """Views of all that it has learned, by name."""
        return _arrays_of(self._state, self._experts)

    def state(self) -> dict[str, Any]:
        """`arrays` for JSON, with None for NaN."""
        return {name: _without_nan(values.tolist()) for name, values in self.arrays.items()}

    def restore(self, state: Mapping[str, Any]) -> None:
        """The reverse of `state`."""
        fresh = {n: values for n, values in self.arrays.items() if n.startswith(_LATER_FIELDS)}
        state = {**fresh, **state}
        sizes = {name: len(values) for name, values in self.arrays.items()}
        if sizes != {name: len(values) for name, values in state.items()}:
            raise MetasenseError("what it learned does not fit its arguments")
        for name, values in self.arrays.items():
            values[:] = np.array(state[name], dtype=float)


def replay_in_core(
    engine: CoreObject, policy: CoreObject, delay: int, **arrays: Floats | None
) -> Floats:
    """A row of DECISION_FIELDS for each item. The arrays are those of `CoreStream`."""
    given = {
        name: np.ascontiguousarray(array, float)
        for name, array in arrays.items()
        if array is not None
    }
    n_items = len(given["confidence"])
    given["decisions"] = np.empty((n_items, len(DECISION_FIELDS)))
    addresses = {name: array.ctypes.data for name, array in given.items()}
    stream = CoreStream(items=n_items, delay=min(delay, n_items), **addresses)
    if not core().replay(engine.handle, policy.handle, byref(stream)):
        raise MetasenseError(f"Memory ran out while {delay} items waited for their labels.")
    return given["decisions"]


def _arrays_of(state: int, experts: Sequence[str]) -> dict[str, Floats]:
    """A field that each expert has a copy of is called NAME/EXPERT."""
    arrays = {}
    name, expert, values = c_char_p(), c_int(), ctypes.POINTER(c_double)()
    for number in itertools.count():
        size = core().state_field(state, number, byref(name), byref(expert), byref(values))
        if size < 0:
            break
        key = (name.value or b"").decode()
        if expert.value >= 0:
            key += f"/{experts[expert.value]}"
        arrays[key] = np.ctypeslib.as_array(values, (size,)) if size else np.empty(0)
    return arrays


def _without_nan(values: list[float]) -> list[float | None]:
    return [None if math.isnan(value) else value for value in values]
