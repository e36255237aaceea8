"""Read what earlier stages wrote."""

from pathlib import Path

import pandas as pd

from metasense.stages import paths
from metasense.trials.table import Stream, concat_trials, read_trials


def read_stream(experts: list[str], stream: str) -> Stream:
    return concat_trials([read_trials(paths.trials(name, stream)) for name in experts]).stream()


def read_csv(path: Path) -> pd.DataFrame:
    """A name such as `nan` or `null` stays a name."""
    return pd.read_csv(path, keep_default_na=False, na_values=[""])
