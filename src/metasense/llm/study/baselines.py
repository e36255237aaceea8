"""The simple ways to mend a language model's confidence, fitted on its validation answers alone."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy.special import expit, log_softmax, logit

from metasense.arrays import Bools, Floats
from metasense.calibration.conformal import conformal_sets, conformal_threshold
from metasense.calibration.scaled_softmax import BestPlatt, pick_log_odds
from metasense.calibration.scaling import fit_temperature
from metasense.stats.bootstrap import mean_interval

UNIFORM = "base_uniform"
# What each rule of scoring divides a choice's log-likelihood by.
_DIVISORS = {"sum": None, "mean": "n_tokens", "character": "n_characters"}
_COLUMNS = ["item", "expert", "confidence", "score", "correct", "domain", "form"]


def with_baselines(answers: pd.DataFrame, *, scaled_too: list[str], gate: float) -> pd.DataFrame:
    """The test rows of each system, and of those made from it. Each form has a fit of its own.

    A softmax gives `_temperature`, `_platt` and `_constant`, and a system in `scaled_too` gives one
    with `_platt` added. A head in `scaled_too` also gives the paper's `_gated`.
    The base model gives `base_uniform`, and every other head an `_averaged` with that.
    """
    systems = []
    for (name, _), rows in answers.groupby(["expert", "form"], sort=False):
        held_out = (rows["split"] == "validation").to_numpy()
        weights, _, source = name.rpartition("_")
        made: dict[str, Floats] = {}
        if source == "softmax" and held_out.any():
            made = {f"{weights}_{way}": odds for way, odds in _scaled_softmax(rows, held_out)}
        elif name in scaled_too and held_out.any():
            made = {f"{name}_platt": _best_platt([rows["score"].to_numpy()], rows, held_out)}
        if source == "head" and name in scaled_too:
            made[f"{weights}_gated"] = gated(answers, rows, gate)[0]
        systems.append(rows[~held_out])
        systems += [
            rows.assign(expert=new, score=odds, confidence=expit(odds))[~held_out]
            for new, odds in made.items()
        ]
    table = pd.concat(systems, ignore_index=True)
    return pd.concat([table, *_uniform_and_averages(table, scaled_too)], ignore_index=True)[
        _COLUMNS
    ]


def _uniform_and_averages(systems: pd.DataFrame, left_out: list[str]) -> Iterator[pd.DataFrame]:
    """Always 1/K for K choices. A free answer has no K, and gets the constant."""

    def stating(rows: pd.DataFrame, name: str, confidence: pd.Series) -> pd.DataFrame:
        return rows.assign(expert=name, confidence=confidence, score=logit(confidence))

    constant = systems[systems["expert"] == "base_constant"]
    one_in_k = 1 / constant["log_likelihoods"].map(len)
    confidence = one_in_k.where(constant["form"] == "choice", constant["confidence"])
    yield stating(constant, UNIFORM, confidence)
    by_item = confidence.set_axis(constant["item"])
    heads = systems["expert"].str.endswith("_head") & ~systems["expert"].isin(left_out)
    for name, rows in systems[heads & systems["item"].isin(by_item.index)].groupby("expert"):
        mean = (rows["confidence"] + rows["item"].map(by_item)) / 2
        yield stating(rows, f"{name.removesuffix('_head')}_averaged", mean)


def gated(answers: pd.DataFrame, head: pd.DataFrame, threshold: float) -> tuple[Floats, float]:
    """The paper's two stages: attention's log odds, or the head's where those are low.

    With the share of the answers on which the head runs.
    """
    name = head["expert"].iloc[0].removesuffix("_head")
    name = "base" if name == "frozen" else name
    attention = (
        answers[answers["expert"] == f"{name}_attention"].set_index("item").loc[head["item"]]
    )
    low = attention["confidence"].to_numpy() < threshold
    return np.where(low, head["score"], attention["score"]), low.mean()


def conformal_table(answers: pd.DataFrame, coverage: float, seed: int) -> pd.DataFrame:
    """For each softmax and domain: how often the set holds the right choice, and its mean size."""
    found = []
    chosen = answers[answers["expert"].str.endswith("_softmax") & (answers["form"] == "choice")]
    for name, rows in chosen.groupby("expert", sort=False):
        logs = log_softmax(_likelihoods(rows, rows["rule"].iloc[0]), axis=1)
        right = np.arange(len(rows)), rows["right_choice"].to_numpy(int)
        held_out = (rows["split"] == "validation").to_numpy()
        threshold = conformal_threshold(logs[right][held_out], coverage)
        sets = conformal_sets(logs, threshold)
        figures = {
            "coverage": sets[right],
            "set_size": sets.sum(1),
            "choices": np.isfinite(logs).sum(1),
        }
        for domain, test in rows.assign(**figures)[~held_out].groupby("domain", sort=False):
            row = {"system": name, "domain": domain, "choices": test["choices"].mean()}
            for figure in ("coverage", "set_size"):
                lower, upper = mean_interval(test[figure].to_numpy(float), seed)
                row |= {
                    figure: test[figure].mean(),
                    f"{figure}_lower": lower,
                    f"{figure}_upper": upper,
                }
            found.append(row)
    return pd.DataFrame(found)


def _scaled_softmax(rows: pd.DataFrame, held_out: Bools) -> Iterator[tuple[str, Floats]]:
    """Each way of scaling a softmax, with the log odds that it gives."""
    correct, own = rows["correct"].to_numpy(bool), rows["score"].to_numpy()
    if rows["form"].iloc[0] == "choice":
        picks, right = (rows[name].to_numpy(int) for name in ("picked_choice", "right_choice"))
        logits = _likelihoods(rows, rows["rule"].iloc[0])
        by_rule = [pick_log_odds(_likelihoods(rows, rule), picks) for rule in _DIVISORS]
    else:
        # A free answer is one of two choices: right or not.
        picks, right = np.zeros(len(rows), int), (~correct).astype(int)
        logits = np.column_stack([own, np.zeros(len(rows))])
        by_rule = [_likelihoods(rows, rule)[:, 0] for rule in _DIVISORS]
    temperature = fit_temperature(logits[held_out], right[held_out])
    yield "temperature", pick_log_odds(logits / temperature, picks)
    yield "platt", _best_platt(by_rule, rows, held_out)
    smoothed_accuracy = (correct[held_out].sum() + 0.5) / (held_out.sum() + 1)
    yield "constant", np.full(len(rows), logit(smoothed_accuracy))


def _best_platt(candidates: list[Floats], rows: pd.DataFrame, held_out: Bools) -> Floats:
    correct = rows["correct"].to_numpy(bool)[held_out]
    return BestPlatt.fit([odds[held_out] for odds in candidates], correct).log_odds(candidates)


def _likelihoods(rows: pd.DataFrame, rule: str) -> Floats:
    """(questions, choices), padded with -inf."""

    def padded(column: str) -> Floats:
        return pd.DataFrame(rows[column].map(list).tolist()).to_numpy(float)

    divisor = _DIVISORS[rule]
    scaled = padded("log_likelihoods") / (padded(divisor).clip(min=1) if divisor else 1)
    return np.where(np.isnan(scaled), -np.inf, scaled)
