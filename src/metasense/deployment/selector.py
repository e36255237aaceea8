"""Fitted experts with their arbiter: a raw item in, the chosen answer and `p_correct` out."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from metasense.deployment.bundle import ARBITER, FITTED, Card, weights_digest
from metasense.errors import MetasenseError
from metasense.experts.answers import ask_in_batches
from metasense.experts.backends import load_expert
from metasense.experts.expert import Expert, ExpertAnswer, ExpertItem
from metasense.experts.streams import comparable
from metasense.selection.answers import Answer
from metasense.selection.arbiter import Arbiter
from metasense.settings import HardwareSettings


class Selector:
    """The one that `write_bundle` put in `folder`."""

    def __init__(self, folder: Path, hardware: HardwareSettings | None = None) -> None:
        self.card = Card.read(folder)
        self._arbiter = (folder / ARBITER).read_bytes()
        self._settings = self.card.experts_in(folder)
        self._experts = {
            name: self._loaded(name, folder, hardware or HardwareSettings())
            for name in self._settings
        }

    def answers(self, items: Sequence[ExpertItem]) -> dict[str, list[ExpertAnswer]]:
        """Each expert's."""
        return {
            name: ask_in_batches(expert, items, self.card.classes, self._settings[name].batch_size)
            for name, expert in self._experts.items()
        }

    def decide(self, items: Sequence[ExpertItem]) -> pd.DataFrame:
        """A row of `prediction`, `p_correct` and `expert` for each item."""
        answers = self.answers(items)
        rows = [
            self._decision(item, {name: own[place] for name, own in answers.items()})
            for place, item in enumerate(items)
        ]
        return pd.DataFrame(rows, columns=["prediction", "p_correct", "expert"])

    def _decision(self, item: ExpertItem, answers: dict[str, ExpertAnswer]) -> tuple[Any, ...]:
        given = {
            name: Answer(answer.confidence, comparable(answer.prediction, item))
            for name, answer in answers.items()
            if answer.confidence is not None
        }
        if not given:
            return None, math.nan, None
        # Deciding moves an arbiter's running means, and no item's answer should depend on others.
        decision = Arbiter.from_json(self._arbiter).choose(given)
        return answers[str(decision.expert)].prediction, decision.p_correct, decision.expert

    def _loaded(self, name: str, folder: Path, hardware: HardwareSettings) -> Expert:
        settings = self._settings[name]
        try:
            if name in self.card.digests and weights_digest(settings) != self.card.digests[name]:
                raise MetasenseError(
                    f"The weights of {settings.model} are not those that it was fitted with. Run "
                    "the pipeline again, with the model's revision named as owner/name@revision."
                )
            expert = load_expert(settings, hardware)
            expert.load(folder / FITTED / name)
        except MetasenseError as error:
            raise MetasenseError(f"{name}: {error}") from error
        return expert
