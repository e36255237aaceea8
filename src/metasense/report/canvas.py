"""The look that all figures share."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import matplotlib.style
from matplotlib.figure import Figure

from metasense.files import atomic

_LOOK = {"axes.spines.top": False, "axes.spines.right": False, "legend.frameon": False}


@contextmanager
def figure(path: Path, title: str, *, rows: int = 1, height: float = 4.5) -> Iterator[Any]:
    """Yield a column of axes with colour-blind-safe colours, and save it at `path`."""
    with matplotlib.style.context(["petroff10", _LOOK]):
        canvas = Figure(figsize=(9, height), layout="constrained")
        canvas.suptitle(title)
        yield canvas.subplots(rows, sharex=True, squeeze=False)[:, 0]
        with atomic(path) as draft:
            canvas.savefig(draft, dpi=120)


def legend_beside(axes: Any) -> None:
    axes.legend(loc="center left", bbox_to_anchor=(1, 0.5))
