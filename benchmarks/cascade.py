"""The cascade on real answers from METASENSE_DATA_DIR, beside the simple rules.

Figures are means over seeds. The rules are picked in hindsight on the scored items, which flatters
them.
"""

import os
import time
from pathlib import Path

import numpy as np
import pandas as pd

from metasense.report.cost_baselines import CostBaselines
from metasense.report.markdown import with_interval
from metasense.selection.runs import play
from metasense.selection.settings import RunSettings
from metasense.selection.sources import read_matrix
from metasense.stats.bootstrap import block_mean_interval

COSTS = {
    "Mistral": 0.016,
    "Mixtral": 0.049,
    "Yi-34b": 0.066,
    "Llama-70b": 0.075,
    "gpt-3.5-turbo": 0.084,
    "gpt-4-turbo": 1,
}
SEEDS = 5
SHARES = np.linspace(0.5, 1, 26)  # the budgets tried, of the best expert's cost
DRIFT_BUDGETS = np.array(
    [0.016, 0.03, 0.049, 0.07, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.6, 0.8, 1, 1.2]
)


def read(name):
    return pd.read_parquet(Path(os.environ["METASENSE_DATA_DIR"], f"{name}.parquet"))


def steady_stream():
    """Three tasks shuffled together. The first half is the burn-in."""
    tasks = [read(f"predictions/llm_{task}") for task in ("arc", "mmlu", "truthfulqa")]
    starts = np.cumsum([0] + [task["item"].nunique() for task in tasks])
    trials = pd.concat(
        task.assign(item=task["item"] + start) for task, start in zip(tasks, starts, strict=False)
    )
    place = np.argsort(np.random.default_rng(0).permutation(starts[-1]))
    trials = trials.assign(item=place[trials["item"]]).sort_values("item", kind="stable")
    return read_matrix(trials.drop(columns="grade"), list(COSTS), COSTS), starts[-1] // 2


def routerbench():
    """The training split is the burn-in."""
    trials = read("routing/routerbench").sort_values("split", ascending=False, kind="stable")
    burn_in = trials.query("split == 'train'")["item"].nunique()
    return read_matrix(trials.drop(columns="split"), None, None), burn_in


def cascade(matrix, budget, burn_in):
    """Each scored item's outcome, and the mean cost."""
    scored = matrix.scored(burn_in)
    runs = [
        play(matrix, "cascade", RunSettings(budget=budget, burn_in=int(burn_in), seed=seed), scored)
        for seed in range(SEEDS)
    ]
    outcomes = np.mean([run.correct[scored] for run in runs], axis=0)
    return outcomes, np.mean([run.cost[scored] for run in runs])


def in_points(differences):
    bounds = block_mean_interval(differences, 0)
    return with_interval(*(100 * np.array([differences.mean(), *bounds])), "+.1f")


def cost_to_match(title, matrix, burn_in):
    """What it costs to come within a point of the best expert, as a share of that one's cost."""
    rules = CostBaselines.of(matrix, matrix.scored(burn_in))
    best = rules.outcomes.mean(axis=0).argmax()
    best_cost, goal = rules.costs[:, best].mean(), rules.outcomes[:, best].mean() - 0.01
    rows = []
    for share in SHARES:
        outcomes, cost = cascade(matrix, share * best_cost, burn_in)
        gain = in_points(outcomes - rules.outcomes[:, best])
        rows.append((share, cost / best_cost, gain, outcomes.mean() >= goal))
    table = pd.DataFrame(rows, columns=["budget", "cost", "points over the best", "within"])
    stays_within = table["within"][::-1].cummin()[::-1]
    shares = np.linspace(0, 1, 1001)
    by_threshold = rules.threshold_rule(shares * best_cost) >= goal
    by_mixing = np.interp(shares * best_cost, *rules.random_mixing().T) >= goal
    found = {
        "cascade, first": table["cost"][table["within"]].min(),
        "cascade, at every larger budget too": table["cost"][stays_within].min(),
        "threshold rule": shares[by_threshold].min() if by_threshold.any() else np.nan,
        "random mixing": shares[by_mixing].min(),
    }
    print(f"\n{title}\n\n{table.to_markdown(index=False, floatfmt='.2f')}\n")
    print(pd.Series(found, name="cost to come within a point").to_markdown(floatfmt=".2f"))


def drift():
    matrix = read_matrix(read("predictions/llm_drift"), list(COSTS), COSTS)
    burn_in = RunSettings().burn_in
    rules = CostBaselines.of(matrix, matrix.scored(burn_in))
    thresholds, rows = rules.threshold_rule(DRIFT_BUDGETS), []
    for budget, threshold in zip(DRIFT_BUDGETS, thresholds, strict=True):
        outcomes, cost = cascade(matrix, budget, burn_in)
        affordable = np.array(list(COSTS.values())) <= budget
        best = (rules.outcomes.mean(axis=0) * affordable).argmax()
        rows.append(
            {
                "budget": f"{budget:g}",
                "cost": f"{cost:.3f}",
                "accuracy": f"{100 * outcomes.mean():.1f}",
                "over the best affordable": in_points(outcomes - rules.outcomes[:, best]),
                "over the threshold rule": f"{100 * (outcomes.mean() - threshold):+.1f}",
            }
        )
    print("\nllm_drift, from a cold start\n")
    print(pd.DataFrame(rows).to_markdown(index=False, disable_numparse=True))


def speed():
    trials = read("predictions/llm_drift")
    print()
    for n_experts in (2, 6, 12):
        experts = trials["expert"].unique()[-n_experts:].tolist()
        matrix = read_matrix(trials, experts, {name: COSTS.get(name, 0.03) for name in experts})
        start = time.process_time()
        cascade(matrix, 0.5, RunSettings().burn_in)
        each = (time.process_time() - start) / SEEDS / len(matrix)
        print(f"{n_experts} experts: {1e6 * each:.0f} µs an item in a replay")


def main():
    cost_to_match("Three tasks shuffled together", *steady_stream())
    cost_to_match("RouterBench's test split", *routerbench())
    drift()
    speed()


if __name__ == "__main__":
    main()
