"""A model behind OpenAI's chat API, as an expert."""

import logging
import statistics
from collections.abc import Mapping, Sequence
from pathlib import Path

from metasense.endpoints.endpoint import Call, Endpoint
from metasense.endpoints.prompt import Prompt, keyed, listing, user_message
from metasense.endpoints.reading import gaps_in
from metasense.endpoints.settings import read_key
from metasense.endpoints.spending import Spending, SpendingCapError
from metasense.endpoints.threads import in_threads
from metasense.errors import MetasenseError
from metasense.experts.endpoint_settings import EndpointExpertSettings
from metasense.experts.expert import Expert, ExpertAnswer, ExpertItem
from metasense.experts.prompts import as_question
from metasense.experts.saved_fit import SavedFit

_SAVED = "endpoint_expert.json"
log = logging.getLogger(__name__)


def locate(settings: EndpointExpertSettings) -> None:
    """It has no files. Only its key can be missing."""
    if settings.key_variable:
        read_key(settings.key_variable)


def load(settings: EndpointExpertSettings) -> Expert:
    return EndpointExpert(settings)


class EndpointExpert(Expert):
    """It learns nothing from examples, and keeps only the classes."""

    def __init__(self, settings: EndpointExpertSettings) -> None:
        self._settings = settings
        self._endpoint = Endpoint(settings, Spending(settings.max_dollars))
        self._classes: list[str] = []

    def fit(
        self, examples: Sequence[ExpertItem], labels: Sequence[str], classes: Sequence[str]
    ) -> None:
        self._classes = list(classes)

    def answer(self, items: Sequence[ExpertItem]) -> list[ExpertAnswer]:
        answers = [call.answer for call in self._ask(items)]
        for sentence in gaps_in(self._settings.model, answers):
            log.warning("%s", sentence)
        return [ExpertAnswer(answer.prediction, answer.confidence) for answer in answers]

    def cost(self, items: Sequence[ExpertItem]) -> Mapping[str, float]:
        """What the calls took when they were made. Items that are not in the cache are asked."""
        calls = self._ask(items)
        known = {
            "dollars": [call.dollars for call in calls if call.dollars is not None],
            "tokens": [
                call.input_tokens + call.output_tokens
                for call in calls
                if call.input_tokens is not None and call.output_tokens is not None
            ],
            "seconds": [call.seconds for call in calls if call.seconds is not None],
        }
        return {unit: statistics.fmean(values) for unit, values in known.items() if values}

    def save(self, folder: Path) -> None:
        SavedFit(self._classes).write(folder / _SAVED)

    def load(self, folder: Path) -> None:
        self._classes = SavedFit.read(folder / _SAVED).classes

    def _ask(self, items: Sequence[ExpertItem]) -> list[Call]:
        prompts = [self._prompt(item) for item in items]
        try:
            return in_threads(self._endpoint.ask, prompts, self._settings.requests_at_once)
        except SpendingCapError as error:
            raise MetasenseError(
                f"{self._settings.model} has reached max_dollars. {error} The replies so far are "
                "cached, and another run goes on from there."
            ) from error

    def _prompt(self, item: ExpertItem) -> Prompt:
        question = as_question(item, self._classes, self._settings.prompt)
        choices = keyed(question.choices)
        asked = user_message(listing(question.text, choices), self._endpoint.instruction(choices))
        system = self._settings.system
        earlier = [{"role": "system", "content": system}] if system else []
        return Prompt([*earlier, asked], question.text, choices)
