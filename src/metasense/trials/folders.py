"""List the files to read in a folder, and name the experts of evaluation logs."""

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from metasense.errors import MetasenseError
from metasense.files import in_order
from metasense.trials.formats import harness, inspect_ai
from metasense.trials.formats.runs import EvaluationRun, expert_names, latest_runs
from metasense.trials.notes import Note, warning

_LOGS = (".jsonl", ".json", ".eval")
_TABLES = (
    *(".csv", ".tsv", ".json", ".jsonl", ".parquet", ".xlsx"),
    *(".npy", ".npz", ".mat", ".sav", ".rds", ".rdata", ".eval"),
)
# A run's folder has these beside its answers.
_OF_SETTINGS = re.compile(
    r"(?i)(.*[_-])?(config|args|h?params|metrics|summary|meta(data)?|history)"
)
_OF_LABELS = re.compile(r"(?i)(.*[_-])?(labels?|gold|targets|ground_truth|y_true|y_test)")


def files_in(folder: Path) -> tuple[list[Path], list[Note]]:
    """The evaluation logs at any depth, or else the folder's tables, and what to know of them."""
    files = in_order(folder.rglob("*"))
    if runs := _runs([file for file in files if file.suffix in _LOGS]):
        latest = [run.path for run in latest_runs(runs)]
        older = [run.path for run in runs if run.path not in latest]
        if not older:
            return latest, []
        text = f"Left out {len(older)} logs that later ones replace, such as {older[0]}."
        return latest, [warning(text)]
    tables = [file for file in files if _is_table(file.relative_to(folder))]
    own = [file for file in tables if file.parent == folder]
    of_trials = [file for file in tables if not _OF_SETTINGS.fullmatch(file.stem)]
    deeper = [file for file in of_trials if file.parent != folder]
    if deeper and all(_OF_LABELS.fullmatch(file.stem) for file in of_trials if file in own):
        _check_one_in_each_folder(folder, deeper)
        own = of_trials
    if not own:
        raise MetasenseError(f"{folder} is a folder without tables or evaluation logs.")
    notes = [Note(f"{folder} has {len(own)} tables, which are read as one.")]
    if left_out := [file for file in tables if file not in own]:
        text = f"Left out {len(left_out)} other files in {folder}, such as {left_out[0]}."
        notes.append(warning(text) if set(left_out) & set(deeper) else Note(text))
    return own, notes


def _is_table(path: Path) -> bool:
    is_hidden = any(part.startswith((".", "~$", "__MACOSX")) for part in path.parts)
    return path.suffix.casefold() in _TABLES and not is_hidden


def _check_one_in_each_folder(folder: Path, files: list[Path]) -> None:
    """Several may be one model's splits or seeds, which must not be pooled unasked."""
    inner, n_files = Counter(file.parent for file in files).most_common(1)[0]
    if n_files > 1:
        names = [file.name for file in files if file.parent == inner]
        pattern = folder.joinpath(*["*"] * len(inner.relative_to(folder).parts), names[0])
        raise MetasenseError(
            f"{folder} has its tables in folders, and {inner} has several: {', '.join(names[:5])}. "
            f"Name the files to read, as in {pattern}."
        )


def experts_of_logs(files: Sequence[Path]) -> dict[Path, str]:
    """For those of the files that are evaluation logs."""
    return expert_names(_runs(files)) if len(files) > 1 else {}


def _runs(files: Sequence[Path]) -> list[EvaluationRun]:
    return [run for file in files if (run := harness.run_of(file) or inspect_ai.run_of(file))]
