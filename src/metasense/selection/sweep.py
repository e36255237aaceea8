"""Replay many pools, policies, settings and seeds on the same items."""

import itertools
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias

import numpy as np
import pandas as pd
from tqdm import tqdm

from metasense.arrays import Bools
from metasense.errors import MetasenseError
from metasense.selection.abstention import MaxError
from metasense.selection.answers import distinct_keys, expert_names
from metasense.selection.gaps import warn_of_gaps
from metasense.selection.performance import Performance
from metasense.selection.policies import POLICIES, BestSingle, Hindsight, PolicyLike, policy_class
from metasense.selection.policy import Policy
from metasense.selection.runs import Run, abstained_items, obstacle, play
from metasense.selection.settings import SWEPT, RunSettings
from metasense.selection.sources import read_matrix
from metasense.settings import settings_from
from metasense.trials.matrix import AnswerMatrix
from metasense.trials.options import Where, take_reading
from metasense.trials.reading import Source

Pool: TypeAlias = Sequence[str] | Literal["pairs", "all"]
Grid: TypeAlias = Mapping[str, Sequence[Any]]
_CURVE_POINTS = 200


@dataclass(frozen=True)
class Sweep:
    """The results of many replays. A variant is a policy with its values from the grid.

    Attributes:
        table: A row for each pool and variant, with the figures of a `Replay`. Pools of one size
            also get a row for their mean.
        regret: For each row, a curve over `items` of its extra errors beside the best expert's.
        runs: With `keep_runs`, `runs[pool, variant]` has that row's run for each seed.
        warnings: What gaps in the answers mean for these figures.
        matrix: The answers that were replayed. `scored` marks the items that the figures are of.
    """

    table: pd.DataFrame
    regret: pd.DataFrame
    runs: dict[tuple[str, str], list[Run]] = field(default_factory=dict, repr=False)
    warnings: tuple[str, ...] = ()
    matrix: AnswerMatrix | None = field(default=None, repr=False)
    scored: Bools | None = field(default=None, repr=False)


@dataclass(frozen=True)
class _Variant:
    policy: type[Policy]
    swept: tuple[tuple[str, Any], ...]
    settings: RunSettings

    @property
    def name(self) -> str:
        values = [f"{setting}={_short(value)}" for setting, value in self.swept]
        return " ".join([self.policy.name, *values])

    def play(self, pool: AnswerMatrix, scored: Bools, seeds: int) -> list[Run]:
        """A run for each seed, or a single one where chance has no part."""
        uses = self.policy.uses_settings
        by_chance = "seed" in uses or ("labelled" in uses and self.settings.labelled < 1)
        n_runs = seeds if by_chance else 1
        return [play(pool, self.policy, self._seeded(n), scored) for n in range(n_runs)]

    def abstained(
        self, runs: list[Run], pool: AnswerMatrix, max_error: float | None
    ) -> list[Bools]:
        """For each of its runs. Empty without `max_error`, and for a policy of hindsight."""
        if max_error is None or issubclass(self.policy, Hindsight):
            return []
        return [
            abstained_items(MaxError(max_error), run, pool, self.policy, self._seeded(n))
            for n, run in enumerate(runs)
        ]

    def _seeded(self, run_number: int) -> RunSettings:
        return self.settings.model_copy(update={"seed": self.settings.seed + run_number})

    def plays_as(self, other: "_Variant") -> bool:
        return self.policy is other.policy and self.settings == other.settings


def sweep_trials(
    source: Source,
    *,
    experts: Sequence[str] | None = None,
    pools: Sequence[Pool] = ("all",),
    policies: Sequence[PolicyLike] | None = None,
    grid: Grid | None = None,
    seeds: int = 5,
    against: PolicyLike | None = None,
    costs: Mapping[str, float] | None = None,
    classes: Sequence[str | int] = (),
    columns: Mapping[str, str] | None = None,
    where: Where | None = None,
    max_error: float | None = None,
    **settings: Any,
) -> Sweep:
    """Replay each policy on each pool, at each combination of the grid's values that it uses.

    Args:
        source: A `Trials`, or what `read_trials` takes. It needs items, experts and outcomes.
        experts: Those that "all" and "pairs" are of. The file's by default.
        pools: Each is a list of experts, "all" or "pairs".
        policies: Names of built-in policies, subclasses of `Policy`, or "all" for each built-in
            one that can run, which is the default.
        grid: The values to try of each setting, as in {"delay": [0, 100]}.
        seeds: How many to average over, where chance has a part.
        against: A policy to give paired differences from, at the settings outside the grid.
        costs: The cost of a call to each expert, in place of a cost column.
        classes: As for `read_trials`, as are `columns` and `where`.
        max_error: Adds each row's `coverage` and `error` when it abstains to hold that error.
        **settings: Those of `replay_trials`, for all the runs.

    Returns:
        A table of the results, all over the same items, and their regret curves.
    """
    reading = take_reading(settings)
    options = settings_from(RunSettings, **settings)
    if isinstance(pools, str) or not pools:
        raise MetasenseError(f"pools must be a list of pools, not {pools!r}.")
    named = [name for pool in pools if not _is_word(pool) for name in expert_names(pool)]
    if experts is None and not any(map(_is_word, pools)):
        experts = list(dict.fromkeys(named))
    matrix = read_matrix(
        source, experts, costs, classes=classes, columns=columns, where=where, **reading
    )
    return sweep(
        matrix,
        pools,
        policies,
        grid or {},
        options,
        seeds=seeds,
        against=against,
        max_error=max_error,
    )


def sweep(
    matrix: AnswerMatrix,
    pools: Sequence[Pool],
    policies: Sequence[PolicyLike] | None,
    grid: Grid,
    settings: RunSettings,
    *,
    seeds: int,
    against: PolicyLike | None = None,
    max_error: float | None = None,
    keep_runs: bool = False,
    longer: Sweep | None = None,
) -> Sweep:
    """`sweep_trials` on answers that have been read.

    With `keep_runs`, the result holds each run's choices. `longer` is such a result on a stream
    that starts with this one. No choice depends on later items, so its runs need no second play.
    """
    if not (isinstance(seeds, int | np.integer) and seeds >= 1):
        raise MetasenseError(f"seeds must be a whole number from 1, not {seeds!r}.")
    scored = matrix.scored(settings.burn_in)
    has_budget = settings.budget is not None or "budget" in grid
    classes = _policy_classes(policies, matrix, scored, has_budget)
    warnings = warn_of_gaps(matrix, settings.burn_in, classes)
    variants = list(_variants(classes, grid, settings))
    reference = _Variant(policy_class(against), (), settings) if against else None

    rows: list[dict[str, Any]] = []
    curves = []
    places = np.unique(np.linspace(0, scored.sum() - 1, _CURVE_POINTS).round().astype(int))

    def add_row(pool_name: str, variant: _Variant, performance: Performance) -> None:
        names = {"pool": pool_name, "variant": variant.name, "policy": variant.policy.name}
        figures = performance.figures(settings.seed, with_reference=reference is not None)
        if max_error is not None:
            figures |= performance.abstention_figures()
        rows.append(names | dict.fromkeys(grid) | dict(variant.swept) | figures)
        curves.append(performance.regret()[places])

    kept_runs = {}
    totals_by_size: dict[int, dict[_Variant, Performance]] = defaultdict(dict)
    listed = listed_pools(pools, matrix.experts)
    for experts in tqdm(
        listed, "replay", unit="pool", mininterval=1, delay=2, disable=len(listed) < 2
    ):
        pool, name = matrix.of(experts), pool_name(experts, matrix)
        totals = totals_by_size[len(experts)]
        reference_runs = reference.play(pool, scored, seeds) if reference else []
        for variant in variants:
            if reference and variant.plays_as(reference):
                runs = reference_runs
            elif longer and variant.policy is not BestSingle:
                runs = [run.head(len(matrix)) for run in longer.runs[name, variant.name]]
            else:
                runs = variant.play(pool, scored, seeds)
            if keep_runs:
                kept_runs[name, variant.name] = runs
            abstained = variant.abstained(runs, pool, max_error)
            performance = Performance.of(runs, pool, scored, reference_runs, abstained)
            add_row(name, variant, performance)
            totals[variant] = totals[variant] + performance if variant in totals else performance
    for size, totals in totals_by_size.items():
        for variant, total in totals.items():
            if total.n_pools > 1:
                add_row(
                    "mean of pairs" if size == 2 else f"mean of pools of {size}", variant, total
                )

    table = pd.DataFrame(rows)
    regret = table.loc[table.index.repeat(len(places)), ["pool", "variant"]].reset_index(drop=True)
    regret["items"] = np.tile(np.flatnonzero(scored)[places] + 1, len(table))
    regret["regret"] = np.ravel(curves)
    return Sweep(table, regret, kept_runs, warnings, matrix, scored)


def pool_name(experts: Sequence[str], matrix: AnswerMatrix) -> str:
    """What a sweep over `matrix` calls this pool."""
    is_whole = len(experts) > 2 and tuple(experts) == matrix.experts
    return "all" if is_whole else "+".join(experts)


def listed_pools(pools: Sequence[Pool], experts: tuple[str, ...]) -> list[tuple[str, ...]]:
    """With "all" and "pairs" spelt out, and each set of experts once."""
    listed: dict[frozenset[str], tuple[str, ...]] = {}
    for pool in pools:
        if not _is_word(pool):
            members = [expert_names(pool)]
        elif pool == "all":
            members = [experts]
        else:
            members = list(itertools.combinations(experts, 2))
        for names in members:
            listed.setdefault(frozenset(names), names)
    if not listed:
        raise MetasenseError(f"There are no pairs, since {experts[0]} is the only expert.")
    return list(listed.values())


def _is_word(pool: Pool) -> bool:
    return isinstance(pool, str) and pool in ("all", "pairs")


def _policy_classes(
    policies: Sequence[PolicyLike] | None, matrix: AnswerMatrix, scored: Bools, has_budget: bool
) -> list[type[Policy]]:
    wanted = ["all"] if policies is None else policies
    if isinstance(wanted, str | set) or not hasattr(wanted, "__iter__"):
        raise MetasenseError(f"policies must be a list, not {policies!r}.")
    wanted = list(wanted)
    named = [policy_class(policy) for policy in wanted if policy != "all"]
    distinct_keys([policy.name for policy in named], "policies")
    if not wanted:
        raise MetasenseError("policies must name a policy.")
    if "all" not in wanted:
        return named
    can_run = [
        policy
        for policy in POLICIES.values()
        if not obstacle(matrix, policy, scored)
        and (has_budget or "budget" not in policy.uses_settings)
    ]
    return list(dict.fromkeys(can_run + named))


def _variants(
    policies: Sequence[type[Policy]], grid: Grid, settings: RunSettings
) -> Iterator[_Variant]:
    values = {name: _checked_values(name, given) for name, given in grid.items()}
    for policy in policies:
        used = [name for name in values if name in policy.uses_settings]
        for combination in itertools.product(*(values[name] for name in used)):
            swept = tuple(zip(used, combination, strict=True))
            yield _Variant(policy, swept, settings.model_copy(update=dict(swept)))


def _checked_values(name: str, given: Sequence[Any]) -> list[Any]:
    if name not in SWEPT:
        raise MetasenseError(f"A grid cannot vary {name}, only {', '.join(SWEPT)}.")
    if isinstance(given, str) or not hasattr(given, "__len__") or not len(given):
        raise MetasenseError(f"The grid needs a list of values of {name}, not {given!r}.")
    checked = [getattr(settings_from(RunSettings, **{name: value}), name) for value in given]
    return list(dict.fromkeys(checked))


def _short(value: Any) -> str:
    return f"{value:.10g}" if isinstance(value, float) else str(value)
