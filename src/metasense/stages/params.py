"""The whole of `params.yaml`, and the rules that span its sections."""

import itertools
from typing import Literal

from pydantic import Field

from metasense.calibration.settings import CalibrationSettings
from metasense.datasets.image_settings import ImageSettings
from metasense.datasets.question_settings import QuestionSettings
from metasense.experts.settings import ExpertSettings
from metasense.llm.settings import LlmSettings
from metasense.metad.settings import MetadSettings
from metasense.selection.settings import CascadeSettings, ReplaySettings, SweepSettings
from metasense.settings import HardwareSettings, Name, Settings

FORMAT_VERSION = 1
# The keys that lead to a value, and what is wrong with it.
Problem = tuple[tuple[str | int, ...], str]


class Params(Settings):
    format: Literal[1]
    profile: Name
    hardware: HardwareSettings
    images: ImageSettings
    experts: dict[Name, ExpertSettings] = Field(min_length=2)
    metad: MetadSettings
    replay: ReplaySettings
    sweep: SweepSettings
    cascade: CascadeSettings
    questions: QuestionSettings
    llm: LlmSettings
    calibration: CalibrationSettings

    def pairs(self, stream: str) -> list[list[str]]:
        every_pair = [list(pair) for pair in itertools.combinations(self.experts, 2)]
        return self.replay.streams[stream].pairs or every_pair

    def conflicts(self) -> list[Problem]:
        if odd := self.images.streams.keys() ^ self.replay.streams.keys():
            cause = f"must name the same streams as images.streams, and differs in {min(odd)}"
            return [(("replay", "streams"), cause)]
        problems: list[Problem] = []
        for name, tuned in self.llm.tuned.items():
            if tuned.recipe == "paper" and not self.questions.examples:
                problems.append(
                    (("llm", "tuned", name), "the paper's recipe needs questions.examples")
                )
        for index, pool in enumerate(self.sweep.pools):
            if isinstance(pool, list) and len(self.experts.keys() & pool) < len(pool):
                cause = f"must be different experts among {', '.join(self.experts)}"
                problems.append((("sweep", "pools", index), cause))
        for name, replay in self.replay.streams.items():
            place = ("replay", "streams", name)
            first, last = self.metad.burn_in + 1, self.images.streams[name].length
            if not all(first <= checkpoint <= last for checkpoint in replay.checkpoints):
                cause = (
                    f"each must come after the burn-in ({first - 1} trials) "
                    f"and within the stream ({last} items)"
                )
                problems.append(((*place, "checkpoints"), cause))
            if replay.checkpoints != sorted(set(replay.checkpoints)):
                problems.append(((*place, "checkpoints"), "must rise"))
            for index, pair in enumerate(pairs := replay.pairs or []):
                if len(self.experts.keys() & pair) < 2:
                    cause = f"must be two different experts among {', '.join(self.experts)}"
                    problems.append(((*place, "pairs", index), cause))
                elif set(pair) in map(set, pairs[:index]):
                    problems.append(((*place, "pairs", index), "repeats a pair"))
        return problems
