"""Params for a user's own data, with experts and sizes that suit it."""

import logging
import re
import unicodedata
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd
from jinja2 import Environment, StrictUndefined

from metasense.datasets.image_sources import from_folder
from metasense.datasets.probe_draws import FEWEST_OF_A_CLASS
from metasense.datasets.question import wording
from metasense.datasets.question_file import read_question_file
from metasense.datasets.table_file import (
    column_named,
    labels_of,
    listed,
    read_columns,
    unlabelled_rows,
    values_of,
)
from metasense.datasets.table_roles import (
    holds_classes,
    id_column,
    is_free_text,
    label_column,
    unusable_columns,
)
from metasense.errors import MetasenseError
from metasense.projects.params_text import quoted
from metasense.trials.formats.files import file_and_sheet

_TEMPLATE = Path(__file__).with_name("params.yaml.j2")
_FEWEST_ITEMS = 40  # the shortest burn-in, and as many again to score
_SHORTEST_WINDOW, _LONGEST_WINDOW = 20, 100
_MOST_COLUMNS_NAMED = 8
_FEW_TO_TRAIN_ON = 200
_MOST_UPDATES = 20  # each is a run of Stan
# For each kind, the most examples and items that a first run takes: minutes on a CPU.
_MOST = {"images": (1000, 2000), "texts": (20_000, 20_000), "rows": (20_000, 20_000)}
_MOST_QUESTIONS = {"stream": 400, "train": 1000, "validation": 200, "test": 300}
log = logging.getLogger(__name__)


@dataclass
class OwnData:
    """What `init` found in the user's data."""

    values: dict[str, Any] = field(default_factory=dict)  # for the template
    copies: dict[Path, Path] = field(default_factory=dict)  # each source's place in the project
    notes: list[str] = field(default_factory=list)

    def params_text(self, title: str) -> str:
        environment = Environment(undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
        environment.filters["quoted"] = quoted
        template = environment.from_string(_TEMPLATE.read_text(encoding="utf-8"))
        absent = {"kind": None, "teaching": None}
        return template.render(absent | self.values, title=title, profile=as_name(title))

    def add_images(self, folder: Path) -> None:
        name = as_name(folder.resolve().name)
        labels = from_folder(name, folder).pool["label"]
        self.copies[folder] = Path("images", folder.resolve().name)
        self.values |= {"stream": name, "folder": self.copies[folder].as_posix()}
        self._add_stream("images", labels, folder)

    def add_table(self, path: Path, label: str | None, text: str | None) -> None:
        frame = read_columns(path)
        label = column_named(label, frame, path) if label else label_column(frame, path)
        labels = labels_of(frame[label], path)
        if not holds_classes(labels):
            raise MetasenseError(
                f"{path}: {label} has {labels.nunique():,} values in {len(frame):,} rows, "
                "and metasense needs two or more classes, each with several rows. It does no "
                "regression. If the classes are in another column, name it with --label."
            )
        if unlabelled := unlabelled_rows(frame[label], labels, path):
            log.warning("%s", unlabelled)
        others = frame.drop(columns=label)
        ignored = {} if text else unusable_columns(others, labels)
        self.notes.append(f"The classes are in the column {label}.")
        self.notes += [f"No expert sees {name}, which {why}." for name, why in ignored.items()]
        used = [column_named(text, others, path)] if text else others.columns.drop(list(ignored))
        if not len(used):
            raise MetasenseError(f"{path} has no column for the experts to read beside {label}.")
        inputs = pd.DataFrame({name: values_of(frame[name], path) for name in used})
        is_text = bool(text) or (len(used) == 1 and is_free_text(inputs.iloc[:, 0]))
        read = f"{used[0]} as text" if is_text else _kinds(inputs)
        self.notes.append(f"The experts read {read}.")
        file = file_and_sheet(path)[0]
        self.copies[file] = Path("tables", file.name)
        self.values |= {
            "stream": as_name(file.stem),
            "file": f"tables/{path.name}",
            "label": label,
            "id": id_column(others.drop(columns=list(used))),
            "text": used[0] if is_text else None,
            "ignore": [] if is_text else list(ignored),
        }
        usable = labels[inputs.notna().any(axis=1)].dropna()
        self._add_stream("texts" if is_text else "rows", usable, path)

    def add_questions(self, path: Path) -> None:
        """They teach a language model, and are the experts' stream if there is no other."""
        file = file_and_sheet(path)[0]
        # The built-in sources' names are taken.
        name = as_name(f"own-{file.stem}")
        questions = read_question_file(path, name)
        n_distinct = len({wording(question) for question in questions})
        if n_distinct < _FEWEST_ITEMS:
            raise MetasenseError(
                f"{path} has {n_distinct} different questions, and a project needs {_FEWEST_ITEMS}."
            )
        counts = {s: min(n_distinct // 4, _MOST_QUESTIONS[s]) for s in ("validation", "test")}
        counts["train"] = min(n_distinct - sum(counts.values()), _MOST_QUESTIONS["train"])
        longest = max(len(q.text) + max(map(len, q.choices), default=0) for q in questions)
        self.copies[file] = Path("questions", file.name)
        self.values["teaching"] = {
            "source": name,
            "file": f"questions/{path.name}",
            "max_length": 256 if longest < 600 else 1024,
            **counts,
        }
        self.notes.append(
            "A language model learns from {train:,} questions, with {validation:,} to validate "
            "and {test:,} to test.".format(**counts)
        )
        if counts["train"] < _FEW_TO_TRAIN_ON:
            log.warning("So few questions teach a model little. It gains from thousands.")
        if "kind" not in self.values:
            n_items = min(len(questions), _MOST_QUESTIONS["stream"])
            self.values |= {"stream": as_name(file.stem), "file": f"questions/{path.name}"}
            self._add_sizes("questions", 0, n_items, len(questions))
            self.notes.append(f"Two language models, as published, are compared on {n_items:,}.")

    def _add_stream(self, kind: str, labels: pd.Series, path: Path) -> None:
        counts = labels.value_counts()
        if counts.min() < FEWEST_OF_A_CLASS:
            raise MetasenseError(
                f"{path} has only {counts.min()} of the class {counts.idxmin()!r}, and experts "
                f"need {FEWEST_OF_A_CLASS} of each to learn from. Remove it, or merge it with "
                "another."
            )
        most_examples, most_items = _MOST[kind]
        n_examples = min(len(labels) * 2 // 5, most_examples, len(labels) - _FEWEST_ITEMS)
        n_examples = max(n_examples, FEWEST_OF_A_CLASS * len(counts))
        n_items = min(len(labels) - n_examples, most_items)
        if n_items < _FEWEST_ITEMS:
            raise MetasenseError(
                f"{path} has {len(labels)} labelled {kind}. With {len(counts)} classes a project "
                f"needs {n_examples + _FEWEST_ITEMS}, and says little with under several hundred."
            )
        self._add_sizes(kind, n_examples, n_items, len(labels))
        self.notes.append(
            f"Of {len(labels):,} {kind} in {len(counts)} classes, the experts learn from "
            f"{n_examples:,} and are compared on {n_items:,}."
        )

    def _add_sizes(self, kind: str, n_examples: int, n_items: int, n_in_all: int) -> None:
        window = min(max(n_items // 4, _SHORTEST_WINDOW), _LONGEST_WINDOW)
        self.values |= {
            "kind": kind,
            "probe": n_examples,
            "n_items": "all" if n_examples + n_items == n_in_all else n_items,
            "window": window,
            "update_every": max(window // 2, n_items // _MOST_UPDATES),
        }


def _kinds(inputs: pd.DataFrame) -> str:
    """Such as "age, spend as numbers; plan as categories"."""
    by_kind: dict[str, list[str]] = {}
    for name, column in inputs.items():
        if column.dtype == float:
            kind = "numbers"
        else:
            kind = "text" if is_free_text(column) else "categories"
        by_kind.setdefault(kind, []).append(str(name))
    parts = []
    for kind, names in by_kind.items():
        shown = listed(names) if len(names) <= _MOST_COLUMNS_NAMED else f"{len(names)} columns"
        parts.append(f"{shown} as {kind}")
    return "; ".join(parts)


def as_name(text: str) -> str:
    """One that the params take for a stream or a profile."""
    plain = unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode().lower()
    name = re.sub(r"[^a-z0-9_]+", "-", plain).strip("-_")
    # YAML would read the last three as values, and a draw the first three as its own data sets.
    is_taken = name in ("cifar10", "digits", "pacs", "false", "null", "true")
    if is_taken or not name[:1].isalpha():
        name = f"own-{name}"
    return name[:40].rstrip("-")
