"""Run one expert over every stream, in pieces that are kept for resuming and for shards."""

import io
import json
import logging
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from tqdm import tqdm

from metasense.errors import MetasenseError
from metasense.experts.answers import ask_in_batches
from metasense.experts.expert import Expert, ExpertAnswer, ExpertItem
from metasense.experts.feature_expert import FeatureExpert
from metasense.experts.streams import LabelledStream
from metasense.progress import UNKEPT, Progress
from metasense.trials.stored import StoredTrials

_BATCHES_IN_A_PIECE = 4
_EVERY_PIECE = slice(None)
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class StreamRun:
    """A piece holds the expert's answers, or its features if it is a FeatureExpert."""

    name: str
    expert: Expert
    streams: dict[str, LabelledStream]
    batch_size: int
    progress: Progress = UNKEPT

    def trials(self, fitted: Path | None = None) -> dict[str, StoredTrials]:
        """A trial table for each stream. The fit to each is saved in a folder under `fitted`."""
        expert, tables = self.expert, {}
        features = self._all_features(expert) if isinstance(expert, FeatureExpert) else None
        for name, stream in self.streams.items():
            if isinstance(expert, FeatureExpert):
                answers = _answers_from(features, expert, stream)
            else:
                answers = self._answers(name, _EVERY_PIECE)
            frame = stream.graded(self.name, answers)
            has_gaps = any(answer.confidence is None for answer in answers)
            tables[name] = StoredTrials(frame, classes=tuple(stream.classes), has_gaps=has_gaps)
            if fitted:
                self._save(fitted / name)
        return tables

    def do_shard(self, shard: slice) -> None:
        """Compute and keep the pieces that `shard` picks, which `trials` then finds done."""
        if isinstance(self.expert, FeatureExpert):
            self._features(self.expert, shard)
        else:
            for stream in self.streams:
                self._answers(stream, shard)

    def _answers(self, stream_name: str, shard: slice) -> list[ExpertAnswer]:
        stream = self.streams[stream_name]
        self.expert.fit(stream.examples, stream.example_labels, stream.classes)

        def compute(items: Sequence[ExpertItem]) -> bytes:
            answers = ask_in_batches(self.expert, items, stream.classes, self.batch_size)
            return json.dumps([asdict(answer) for answer in answers]).encode()

        pieces = self._pieces(stream.items, compute, self.progress.within(stream_name), shard)
        return [ExpertAnswer(**fields) for piece in pieces for fields in json.loads(piece)]

    def _save(self, folder: Path) -> None:
        folder.mkdir(parents=True)
        try:
            self.expert.save(folder)
        except MetasenseError as error:
            # Its answers are sound, and took long. The selector's stage finds the fit missing.
            log.warning("%s could not save its fit. %s", self.name, error)

    def _all_features(self, expert: FeatureExpert) -> pd.DataFrame:
        """A row for each item, under its id."""
        pieces = [pd.DataFrame(rows.astype(float)) for rows in self._features(expert, _EVERY_PIECE)]
        return pd.concat(pieces).set_axis([item.id for item in self._distinct_items(expert)])

    def _features(self, expert: FeatureExpert, shard: slice) -> list[NDArray[np.float32]]:
        for stream in self.streams.values():
            expert.check_classes(stream.classes)

        def compute(items: Sequence[ExpertItem]) -> bytes:
            np.save(piece := io.BytesIO(), expert.features(items), allow_pickle=False)
            return piece.getvalue()

        pieces = self._pieces(self._distinct_items(expert), compute, self.progress, shard)
        return [np.load(io.BytesIO(piece), allow_pickle=False) for piece in pieces]

    def _distinct_items(self, expert: FeatureExpert) -> list[ExpertItem]:
        items = [item for stream in self.streams.values() for item in stream.items]
        if expert.learns_from_examples:
            items += [item for stream in self.streams.values() for item in stream.examples]
        return list({item.id: item for item in items}.values())

    def _pieces(
        self,
        items: Sequence[ExpertItem],
        compute: Callable[[Sequence[ExpertItem]], bytes],
        progress: Progress,
        shard: slice,
    ) -> list[bytes]:
        """The batches are the same whatever the shard, and so are the last digits of results."""
        size = _BATCHES_IN_A_PIECE * self.batch_size
        parts = {start: items[start : start + size] for start in range(0, len(items), size)[shard]}
        n_items = sum(len(part) for part in parts.values())
        pieces = []
        with tqdm(total=n_items, desc=self.name, unit="item", mininterval=1) as bar:
            for start, part in parts.items():
                pieces.append(progress.piece(start, partial(compute, part)))
                bar.update(len(part))
        return pieces


def _answers_from(
    features: pd.DataFrame, expert: FeatureExpert, stream: LabelledStream
) -> list[ExpertAnswer]:
    examples = stream.examples if expert.learns_from_examples else []
    of_examples = features.loc[[item.id for item in examples]].to_numpy()
    of_items = features.loc[[item.id for item in stream.items]].to_numpy()
    expert.fit_head(of_examples, stream.example_labels[: len(examples)], stream.classes)
    return expert.answer_from(of_items)
