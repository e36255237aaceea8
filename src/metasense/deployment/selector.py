"""Fitted experts with their arbiter: a raw item in, the chosen answer and `p_correct` out."""

import math
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from metasense.deployment.bundle import ARBITER, FITTED, Card, weights_digest
from metasense.errors import MetasenseError
from metasense.experts.answers import ask_in_batches
from metasense.experts.backends import load_expert
from metasense.experts.expert import Expert, ExpertAnswer, ExpertItem
from metasense.experts.streams import comparable, input_of
from metasense.selection.answers import Answer
from metasense.selection.arbiter import Arbiter
from metasense.selection.failures import NoAnswerError
from metasense.settings import HardwareSettings


class Selector:
    """The one that `write_bundle` put in `folder`."""

    def __init__(self, folder: Path, hardware: HardwareSettings | None = None) -> None:
        self.card = Card.read(folder)
        self._saved = (folder / ARBITER).read_bytes()
        self._running = Arbiter.from_json(self._saved)
        self._settings = self.card.experts_in(folder)
        self._experts = {
            name: self._loaded(name, folder, hardware or HardwareSettings())
            for name in self._settings
        }

    def answers(self, items: Sequence[ExpertItem]) -> dict[str, list[ExpertAnswer]]:
        """Each expert's."""
        return {name: self._ask(name, items) for name in self._experts}

    def decide(self, items: Sequence[ExpertItem]) -> pd.DataFrame:
        """A row of `prediction`, `p_correct` and `expert` for each item."""
        if self._running.runs_every_expert:
            answers = self.answers(items)
            # Deciding moves an arbiter's running means, and no answer should depend on others.
            rows = [
                self._decision(
                    Arbiter.from_json(self._saved),
                    item,
                    {name: own[place] for name, own in answers.items()},
                )
                for place, item in enumerate(items)
            ]
        else:
            # One arbiter takes all the items of all the requests, so that its budget holds.
            rows = [self._decision(self._running, item, {}) for item in items]
        return pd.DataFrame(rows, columns=["prediction", "p_correct", "expert"])

    def _decision(
        self, arbiter: Arbiter, item: ExpertItem, replies: dict[str, ExpertAnswer]
    ) -> tuple[Any, ...]:
        """An expert that is not yet in `replies` runs only if the policy asks it."""

        def answer_of(name: str) -> Answer | None:
            if name not in replies:
                (replies[name],) = self._ask(name, [item])
            reply = replies[name]
            if reply.confidence is None:
                return None
            probabilities = reply.probabilities if arbiter.classes else None
            return Answer(reply.confidence, comparable(reply.prediction, item), probabilities)

        functions = {name: partial(answer_of, name) for name in self._experts}
        try:
            decision = arbiter.choose(functions, input=input_of(item))
        except NoAnswerError as error:
            if error.__cause__:  # an expert raised
                raise
            return None, math.nan, None
        if decision.expert is None:
            return decision.prediction, decision.p_correct, None
        return replies[decision.expert].prediction, decision.p_correct, decision.expert

    def _ask(self, name: str, items: Sequence[ExpertItem]) -> list[ExpertAnswer]:
        batch_size = self._settings[name].batch_size
        return ask_in_batches(self._experts[name], items, self.card.classes, batch_size)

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
