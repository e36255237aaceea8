"""Carry what an engine has learned over to one with a further expert, who comes last."""

import ctypes
from dataclasses import replace

import numpy as np

from metasense.errors import MetasenseError
from metasense.selection.bindings import CoreObject
from metasense.selection.engine import Engine
from metasense.selection.policies import CompiledPolicy
from metasense.selection.policy import Item, PolicySetup


def widened_engine(old: Engine, setup: PolicySetup) -> Engine:
    """The new expert starts from the priors, and the others keep all that they have."""
    new = Engine(type(old.policy), setup)
    _copy_state(old.compiled, new.compiled, old.setup)
    if isinstance(old.policy, CompiledPolicy) and isinstance(new.policy, CompiledPolicy):
        _copy_state(old.policy.compiled, new.policy.compiled, old.setup)
    else:
        new.policy.inherit(old.policy)
    return new


def widened_item(old: Item, engine: Engine) -> Item:
    """The same item for the wider engine, as if the new expert had not been asked."""
    new = engine.begin(old.input)
    for name, kind in old.record._fields_:
        value = getattr(old.record, name)
        if issubclass(kind, ctypes.Array):
            getattr(new.record, name)[: len(value)] = value
        else:
            setattr(new.record, name, value)
    return replace(old, experts=new.experts, record=new.record, address=new.address)


def _copy_state(old: CoreObject, new: CoreObject, setup: PolicySetup) -> None:
    for name, values in old.arrays.items():
        target = new.arrays[name]
        if len(target) == len(values):
            target[:] = values
            continue
        old_shape = _shape(name, len(values), len(setup.experts), len(setup.classes))
        new_shape = _shape(name, len(target), len(setup.experts) + 1, len(setup.classes))
        places = [
            _places(old_size, new_size, len(setup.experts))
            for old_size, new_size in zip(old_shape, new_shape, strict=True)
        ]
        target.reshape(new_shape)[np.ix_(*places)] = values.reshape(old_shape)


def _shape(name: str, size: int, n_experts: int, n_classes: int) -> tuple[int, ...]:
    """Of a field of the core that grows with the experts. Most have one row for each."""
    if name == "blend.mean":
        return (size,)
    if name == "blend.covariance":
        return (round(size**0.5),) * 2
    if name == "linear.cholesky":
        return (n_experts, *(round((size / n_experts) ** 0.5),) * 2)
    if name.startswith("confusions."):
        return (n_classes, n_experts, n_classes)
    if size % n_experts:
        raise MetasenseError(f"This policy cannot take a further expert, because of its {name}.")
    return (n_experts, size // n_experts)


def _places(old_size: int, new_size: int, n_experts: int) -> list[int]:
    """Where the old entries of an axis go. The experts' own come first, and shared ones last."""
    per_expert = new_size - old_size
    own = n_experts * per_expert
    return [*range(own), *range(own + per_expert, new_size)]
