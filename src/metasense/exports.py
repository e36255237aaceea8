"""A package's public names, imported on first use so that none waits for another's libraries."""

from collections.abc import Callable, Sequence
from importlib import import_module
from typing import Any


def on_first_use(
    package: str, names: list[str], lightest_first: Sequence[str]
) -> tuple[Callable[[str], Any], Callable[[], list[str]]]:
    """The package's `__getattr__` and `__dir__`."""

    def find(name: str) -> Any:
        if name in names:
            for module in lightest_first:
                if hasattr(found := import_module(f"{package}.{module}"), name):
                    return getattr(found, name)
        raise AttributeError(f"module {package!r} has no attribute {name!r}")

    return find, lambda: names
