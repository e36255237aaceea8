"""All that a report says about a table of trials, worked out before anything is drawn."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from metasense.errors import MetasenseError
from metasense.metad.settings import SdtModel, check_choice
from metasense.report import findings
from metasense.report.cost_advice import unit_of_costs
from metasense.report.decision import Recommendation, decide
from metasense.report.drift import drift
from metasense.report.expert_results import ExpertResult, measure_experts
from metasense.report.rankings import Ranking, rank_by_accuracy, rank_by_auroc, rank_by_meta_d
from metasense.report.selection_results import SelectionResults, replay_policies
from metasense.report.wording import Finding
from metasense.selection.engine import cost_vector
from metasense.selection.settings import RunSettings
from metasense.settings import settings_from
from metasense.trials.notes import Note, Topic
from metasense.trials.table import Trials

_MOST_IN_SELECTION = 20
_ALL_TOPICS: tuple[Topic, ...] = ("outcome", "confidence", "pairing", "order")


@dataclass(frozen=True)
class Analysis:
    trials: Trials
    experts: list[ExpertResult]  # the most accurate first
    model: SdtModel | None  # of meta-d′; None without confidences
    leaders: list[ExpertResult]  # in accuracy, meta-d′ and AUROC
    selection: SelectionResults | str  # or why there is none
    decision: Recommendation
    findings: list[Finding]  # the decision's comes last
    account: list[str]  # of how the file was read
    warnings: list[str]

    def as_dict(self) -> dict[str, Any]:
        """What `metasense report --json` prints. The experts are in the order of the file."""
        place = {name: place for place, name in enumerate(self.trials.experts)}
        in_order = sorted(self.experts, key=lambda expert: place[expert.group.key["expert"]])
        experts = [
            {
                **expert.group.key,
                "n_trials": len(expert.group.correct),
                "n_graded": len(expert.group.outcomes),
                "accuracy": expert.accuracy.value,
                "accuracy_lower": expert.accuracy.lower,
                "accuracy_upper": expert.accuracy.upper,
            }
            for expert in in_order
        ]
        return {
            "findings": [finding.as_dict() for finding in self.findings],
            "account": self.account,
            "warnings": self.warnings,
            "scale": self.trials.scale,
            "is_probability": self.trials.is_probability,
            "experts": experts,
        }


def analyse(
    trials: Trials,
    *,
    by: Sequence[str] = (),
    model: SdtModel | None = None,
    costs: Mapping[str, float] | None = None,
    burn_in: int = 100,
    selection: SelectionResults | None = None,
    cost_unit: str | None = None,
) -> Analysis:
    """`write_report` explains the arguments, but for the two that a pipeline's run gives.

    `selection` is a replay that was made already, and `cost_unit` is that of `costs`.
    """
    settings = settings_from(RunSettings, burn_in=burn_in)
    if model is not None:
        check_choice("model", model, SdtModel)
    trials.require("outcome")
    if costs is not None and not by:
        cost_vector(trials.experts, costs)

    results = measure_experts(trials, by, model, costs)
    experts, notes = results.experts, [*trials.notes, *results.notes]
    by_accuracy = rank_by_accuracy(experts)
    by_meta_d = rank_by_meta_d(trials, results, model)
    by_auroc = rank_by_auroc(experts)
    replayed = selection or _replay(trials, experts, by_accuracy, costs, settings)
    decision = decide(
        trials, experts, by_accuracy, replayed, cost_unit or unit_of_costs(trials, costs)
    )

    qualified = partial(_qualified, notes)
    knowing = findings.best_at_knowing(experts, by_meta_d, by_auroc)
    found = [
        qualified(findings.most_accurate(experts, by_accuracy), "outcome", "pairing"),
        qualified(knowing, "outcome", "confidence", "pairing"),
        qualified(findings.overconfident(trials, experts), "outcome", "confidence"),
        qualified(drift(trials, experts), *_ALL_TOPICS),
        qualified(findings.selection_gain(replayed, experts), *_ALL_TOPICS),
        qualified(decision.finding, *_ALL_TOPICS),
    ]
    return Analysis(
        trials=trials,
        experts=experts,
        model=results.model,
        leaders=[ranking.leader for ranking in (by_accuracy, by_meta_d, by_auroc) if ranking],
        selection=replayed,
        decision=decision,
        findings=found,
        account=[*trials.account(), *(note.text for note in results.notes if not note.warning)],
        warnings=[note.text for note in notes if note.warning],
    )


def _qualified(notes: Sequence[Note], finding: Finding, *topics: Topic) -> Finding:
    """With the warnings that cast doubt on any of the topics that it rests on."""
    touching = [note.text for note in notes if note.warning and set(note.affects) & set(topics)]
    return replace(finding, warnings=tuple(touching))


def _replay(
    trials: Trials,
    experts: Sequence[ExpertResult],
    by_accuracy: Ranking,
    costs: Mapping[str, float] | None,
    settings: RunSettings,
) -> SelectionResults | str:
    """Or the reason why selection cannot be replayed."""
    if len(experts[0].group.key) > 1:
        return "Selection is not replayed on groups. Pick one with --where."
    if len(experts) < 2 or "item" not in trials.frame:
        return "That takes two or more experts, and an item column that pairs their answers."
    if len(by_accuracy.on_other_items) == len(experts) - 1:
        return "That takes experts that answered the same items."
    most_accurate = {expert.name for expert in experts[:_MOST_IN_SELECTION]}
    pool = [name for name in trials.experts if name in most_accurate]
    try:
        matrix = trials.matrix(None if len(pool) == len(trials.experts) else pool)
        return replay_policies(matrix.with_costs(costs) if costs else matrix, settings)
    except MetasenseError as error:
        return str(error)
