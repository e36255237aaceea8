"""What policies and abstention rules share: a name, and a state that can be saved."""

from collections.abc import Mapping
from typing import Any, ClassVar, Self

from metasense.errors import MetasenseError


class Learner:
    """Something that an arbiter saves with itself.

    Attributes:
        name: What it is called in output and in a saved arbiter. The class's name by default.
    """

    name: ClassVar[str]

    def __init_subclass__(cls) -> None:
        if "name" not in vars(cls):
            cls.name = cls.__name__

    def state(self) -> dict[str, Any]:
        """All that it has learned, by name. The values are what JSON holds, or NumPy arrays.

        A class that learns defines this and `restore`.
        """
        own_learn_methods = sum("learn" in vars(cls) for cls in type(self).__mro__)
        if own_learn_methods > 1:  # the interface's own does nothing
            raise MetasenseError(f"{self.name} learns, so to be saved it needs state and restore.")
        return {}

    def restore(self, state: Mapping[str, Any]) -> None:
        """Take up what `state` gave. It has been through JSON, so arrays are lists now."""
        if state:
            raise MetasenseError(f"{self.name} has a state, so to be loaded it needs restore.")

    def inherit(self, earlier: Self) -> None:
        """Take over what `earlier` has learned, which had one expert fewer.

        `Arbiter.add_expert` calls this on a new policy, whose last expert is the new one. A policy
        with a state defines it, or cannot take further experts.
        """
        if earlier.state():
            raise MetasenseError(f"{self.name} has a state, so to add an expert it needs inherit.")
