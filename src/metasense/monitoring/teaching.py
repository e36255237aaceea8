"""Teach the monitor's own arbiter from the labels as they come."""

from collections.abc import Sequence

from metasense.monitoring.layout import StreamLayout
from metasense.monitoring.records import Arrival
from metasense.monitoring.settings import MonitorSettings
from metasense.selection.answers import Answer
from metasense.selection.arbiter import Arbiter


def arbiter_for(saved: str | None, layout: StreamLayout, settings: MonitorSettings) -> Arbiter:
    """The saved one, with any experts that have come since, or else a new one."""
    if saved is None:
        return Arbiter(
            layout.experts,
            confidence_kind="rating" if layout.ratings else "probability",
            **settings.model_dump(include={"window", "update_every"}),
        )
    arbiter = Arbiter.from_json(saved)
    for name in layout.experts:
        if name not in arbiter.experts:
            arbiter.add_expert(name)
    return arbiter


def teach(arbiter: Arbiter, arrivals: Sequence[Arrival], *, predictions: bool) -> float | None:
    """Decide and learn each item that has new grades, and give the accuracy of the decisions.

    The arbiter sees confidences and predictions alone, so its later callers need give no more.
    """
    results = []
    for record, _, outcomes in arrivals:
        answers = {
            name: Answer(answer.confidence, (answer.prediction or None) if predictions else None)
            for name, answer in record.expert_answers.items()
        }
        grades = {name: outcomes[name] for name in answers if name in outcomes}
        if not grades:
            continue
        decision = arbiter.choose(answers)
        arbiter.learn(decision, correct=grades)
        # Where only some answers are graded, those that it would have chosen are no fair sample.
        if len(grades) == len(answers):
            results.append(grades[str(decision.expert)])
    return sum(results) / len(results) if results else None
