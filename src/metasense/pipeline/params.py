"""The whole of `params.yaml`, and the rules that span its sections."""

import itertools
import os
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field, model_serializer

from metasense.calibration.settings import CalibrationSettings
from metasense.datasets.image_settings import ImageSettings, StreamSettings
from metasense.datasets.question_settings import QuestionSettings
from metasense.datasets.table_settings import TableSettings, TableStreamSettings
from metasense.experts.entries import ExpertEntry
from metasense.experts.settings import BACKENDS, ItemKind
from metasense.llm.settings import LlmSettings
from metasense.metad.settings import MetadSettings
from metasense.pipeline.stage_kinds import all_stages
from metasense.scoring.settings import GroundingSettings
from metasense.selection.settings import CascadeSettings, ReplaySettings, SweepSettings
from metasense.settings import HardwareSettings, Name, Settings, Text

FORMAT_VERSION = 1
# The sections of each half. The first also has `images` or `tables`.
SELECTING = ("experts", "metad", "replay", "sweep", "cascade")
TEACHING = ("questions", "llm", "calibration")
# The keys that lead to a value, and what is wrong with it.
Problem = tuple[tuple[str | int, ...], str]


def _absent(section: type[Settings], **empty: Any) -> Any:
    """The default of a section that the file may lack: one with no streams, models or the like."""
    return Field(default_factory=lambda: section.model_construct(**empty))


class Params(Settings):
    format: Literal[1]
    profile: Name
    title: Text | None = None
    hardware: HardwareSettings
    images: ImageSettings = _absent(ImageSettings, streams={})
    tables: TableSettings = _absent(TableSettings, streams={})
    experts: dict[Name, ExpertEntry] = Field(default_factory=dict, min_length=2)
    metad: MetadSettings = _absent(MetadSettings)
    replay: ReplaySettings = _absent(ReplaySettings)
    sweep: SweepSettings = _absent(SweepSettings)
    cascade: CascadeSettings = _absent(CascadeSettings, budgets=[])
    questions: QuestionSettings = _absent(QuestionSettings, sources={})
    llm: LlmSettings = _absent(LlmSettings, models={}, tuned={}, hosted={})
    calibration: CalibrationSettings = _absent(CalibrationSettings)
    grounding: dict[Name, GroundingSettings] = Field(default_factory=dict)

    @model_serializer(mode="wrap")
    def _without_absent_sections(self, serialize: Callable[[Self], dict[str, Any]]) -> Any:
        return {key: part for key, part in serialize(self).items() if key in self.model_fields_set}

    @property
    def streams(self) -> Mapping[str, StreamSettings | TableStreamSettings]:
        return self.tables.streams or self.images.streams

    @property
    def stream_section(self) -> str:
        return "tables" if self.tables.streams else "images"

    @property
    def item_kind(self) -> ItemKind:
        return next((stream.kind for stream in self.tables.streams.values()), "images")

    @property
    def heading(self) -> str:
        return self.title or f"Results of the {self.profile} profile"

    def stages(self) -> list[str]:
        return [stage.name for stage in all_stages(self)]

    def pairs(self, stream: str) -> list[list[str]]:
        """Those that the stream replays."""
        every_pair = [list(pair) for pair in itertools.combinations(self.experts, 2)]
        return self.replay.of(stream).pairs or every_pair

    def conflicts(self) -> list[Problem]:
        """What is wrong between sections, each of which is valid alone."""
        if missing := list(self._missing_sections()):
            return missing
        if unknown := self.replay.streams.keys() - self.streams.keys():
            cause = f"is not among {self.stream_section}.streams, so rename or remove it"
            return [(("replay", "streams", min(unknown)), cause)]
        problems = list(self._item_conflicts())
        for name, stream in self.streams.items():
            if stream.length:
                problems += self.length_conflicts(name, stream.length)
        for name, tuned in self.llm.tuned.items():
            if tuned.recipe == "paper" and not self.questions.examples:
                cause = "the paper's recipe needs questions.examples"
                problems.append((("llm", "tuned", name), cause))
        return [*problems, *self._sweep_conflicts(), *self._replay_conflicts()]

    def _missing_sections(self) -> Iterator[Problem]:
        """Either half may be absent, but only as a whole."""
        given = self.model_fields_set
        if {"images", "tables"} <= given:
            yield (
                ("tables",),
                "cannot go with `images`, since the experts differ. Make two projects",
            )
        halves = [(self.stream_section, *SELECTING), TEACHING]
        started = [half for half in halves if given.intersection(half)]
        for half in started or halves[:1]:
            for section in (section for section in half if section not in given):
                yield (section,), f"is missing. These go together or not at all: {', '.join(half)}"

    def _item_conflicts(self) -> Iterator[Problem]:
        kind = self.item_kind
        for name, stream in self.tables.streams.items():
            if stream.kind != kind:
                yield ("tables", "streams", name), f"has {stream.kind}, and another stream {kind}"
        fitting = ", ".join(name for name, backend in BACKENDS.items() if kind in backend.answers)
        for name, expert in self.experts.items():
            if kind not in BACKENDS[expert.backend].answers:
                cause = f"{expert.backend} answers no {kind}. For those there are {fitting}"
                yield ("experts", name, "backend"), cause

    def _sweep_conflicts(self) -> Iterator[Problem]:
        for index, pool in enumerate(self.sweep.pools):
            if isinstance(pool, list) and len(self.experts.keys() & pool) < len(pool):
                cause = f"must be different experts among {', '.join(self.experts)}"
                yield ("sweep", "pools", index), cause
        for index, policy in enumerate(self.sweep.policies or []):
            file = policy.rpartition(":")[0]
            if file.endswith(".py") and not Path(os.path.normpath(file)).is_relative_to("models"):
                cause = "must start with models/, where DVC sees an edit to the file"
                yield ("sweep", "policies", index), cause

    def _replay_conflicts(self) -> Iterator[Problem]:
        if self.replay.policy == "router" and self.item_kind not in ("texts", "questions"):
            yield ("replay", "policy"), f"the router reads text, and the items are {self.item_kind}"
        for name, replay in self.replay.streams.items():
            place = ("replay", "streams", name)
            if replay.checkpoints and replay.checkpoints != sorted(set(replay.checkpoints)):
                yield (*place, "checkpoints"), "must rise"
            earlier = []
            for index, pair in enumerate(replay.pairs or []):
                if len(self.experts.keys() & pair) < 2:
                    cause = f"must be two different experts among {', '.join(self.experts)}"
                    yield (*place, "pairs", index), cause
                elif set(pair) in earlier:
                    yield (*place, "pairs", index), "repeats a pair"
                earlier.append(set(pair))

    def length_conflicts(self, stream: str, length: int) -> list[Problem]:
        burn_in = self.metad.burn_in
        if not all(burn_in < n <= length for n in self.replay.of(stream).checkpoints or []):
            cause = (
                f"each must come after the burn-in ({burn_in} trials) "
                f"and within the stream ({length} items)"
            )
            return [(("replay", "streams", stream, "checkpoints"), cause)]
        if length <= burn_in:
            cause = f"has {length} items, and metad.burn_in alone takes {burn_in}"
            return [((self.stream_section, "streams", stream), cause)]
        return []
