"""Tell the user how often the model was right, since a fault in their answers shows there first."""

import logging

from metasense.llm.choice_scores import ScoringRule
from metasense.llm.head_fit import GradedAnswers

_SUSPECT_ACCURACY = 0.05
log = logging.getLogger(__name__)


def log_accuracy(answers: GradedAnswers, rule: ScoringRule, title: str) -> None:
    for free in answers.free.unique().tolist():
        correct = answers.of_form(free=free).correct(rule)
        form = "without choices" if free else "with choices"
        log.info("The model is right on %d of %d %s %s.", correct.sum(), len(correct), title, form)
        if free and correct.float().mean() < _SUSPECT_ACCURACY:
            log.warning(
                "So its confidence will be low on every free answer. One counts as right only if "
                "it holds an accepted text, so keep those to a few words, and not a sentence."
            )
