"""`metasense ask`"""

import logging
from argparse import Namespace
from dataclasses import asdict
from pathlib import Path

from metasense.errors import MetasenseError
from metasense.files import strict_json
from metasense.pipeline import paths
from metasense.pipeline.params_file import load_params
from metasense.report.tabular import printable

_OPTIONS = ("abstain_below", "rerank", "gate", "none_right")
log = logging.getLogger(__name__)


def run(arguments: Namespace) -> None:
    adapter = Path(arguments.adapter) if arguments.adapter else _pipelines_adapter()

    from metasense.llm.assistant import Assistant
    from metasense.llm.flags import MEANINGS

    options = {name: value for name, value in vars(arguments).items() if name in _OPTIONS}
    reply = Assistant(adapter, **options).ask(
        arguments.question,
        arguments.choice,
        context="\n\n".join(arguments.context),
        system=arguments.system,
        max_new_tokens=arguments.max_new_tokens,
    )
    if arguments.json:
        print(strict_json(asdict(reply)))
    elif reply.abstained:
        print(f"I don't know. (Confidence in the best guess: {reply.confidence:.0%})")
    else:
        for line in reply.best_guess.split("\n"):
            print(printable(line))
        print(f"(Confidence: {reply.confidence:.0%})")
    for flag in reply.flags:
        log.warning("%s: %s", flag, MEANINGS[flag])


def _pipelines_adapter() -> Path:
    """The first of our recipe, or else the first of any."""
    tuned = load_params(paths.PARAMS).llm.tuned if paths.PARAMS.exists() else {}
    names = [name for name in tuned if tuned[name].recipe == "ours"] or list(tuned)
    if names and paths.adapter(names[0]).exists():
        return paths.adapter(names[0])
    raise MetasenseError(
        "No pipeline has trained an adapter here. Run `make run`, or name one with --adapter."
    )
