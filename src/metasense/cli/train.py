"""`metasense train`"""

import logging
from argparse import Namespace
from pathlib import Path
from typing import Any

from metasense.errors import MetasenseError
from metasense.llm.adapter import CARD_FILE
from metasense.llm.recalibrate_on_file import recalibrate_on_file
from metasense.llm.settings import Limits, PromptStyle, Recipe, TrainingSettings
from metasense.llm.train_on_file import train_on_file
from metasense.settings import Settings, settings_from

_TOKENS_OF_A_LONG_ANSWER = 256
log = logging.getLogger(__name__)


def run(arguments: Namespace) -> None:
    if (Path(arguments.out) / CARD_FILE).exists():
        log.warning("The adapter in %s will be replaced, once the new one is done.", arguments.out)
    if arguments.recalibrate:
        _recalibrate(arguments)
    else:
        _train(arguments)
    log.info("The adapter is in %s. Give that to `metasense ask` as --adapter.", arguments.out)


def _train(arguments: Namespace) -> None:
    training = _given(arguments, TrainingSettings)
    head_only = "head_only" in arguments
    if head_only:
        _refuse([name for name in training if name != "seed"], "--head-only trains no LoRA")
    settings_from(TrainingSettings, **training)  # only for its message on a bad value
    recipe = Recipe.model_validate({"training": training})
    style = settings_from(PromptStyle, **_given(arguments, PromptStyle))
    limits = _limits(_given(arguments, Limits), style)
    model = arguments.model
    if Path(model).is_dir():
        # The adapter names its base model, and may be used from any folder.
        model = str(Path(model).resolve())
    file, out = Path(arguments.file), Path(arguments.out)
    train_on_file(file, model, out, recipe, limits, style, head_only=head_only)


def _limits(given: dict[str, int], style: PromptStyle) -> Limits:
    """Unless they are given, the lengths grow to leave as much room for a question as an answer."""
    usual = Limits()
    usual_answer = _TOKENS_OF_A_LONG_ANSWER if style.long_answers else usual.max_new_tokens
    answer = given.get("max_new_tokens", usual_answer)
    lengths = {
        "max_new_tokens": answer,
        "max_length": max(usual.max_length, 2 * answer),
        "long_max_length": max(usual.long_max_length, 2 * answer),
    } | given
    if lengths["max_length"] < 2 * answer:
        raise MetasenseError(f"--max-length must be at least twice --max-new-tokens, {answer}.")
    return settings_from(Limits, **lengths)


def _recalibrate(arguments: Namespace) -> None:
    for kind in (TrainingSettings, PromptStyle, Limits):
        _refuse(list(_given(arguments, kind)), "--recalibrate keeps the adapter's settings")
    recalibrate_on_file(Path(arguments.file), Path(arguments.recalibrate), Path(arguments.out))


def _given(arguments: Namespace, kind: type[Settings]) -> dict[str, Any]:
    return {name: value for name, value in vars(arguments).items() if name in kind.model_fields}


def _refuse(names: list[str], reason: str) -> None:
    if names:
        raise MetasenseError(f"{reason}, so leave out --{names[0].replace('_', '-')}.")
