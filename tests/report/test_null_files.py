"""A small part of benchmarks/null_reports.py. Its files are few, so the bounds are wide."""

import runpy
from pathlib import Path
from types import SimpleNamespace

import pandas as pd
import pytest

BENCHMARK = Path(__file__).parents[2] / "benchmarks" / "null_reports.py"


@pytest.fixture(scope="module")
def benchmark():
    return SimpleNamespace(**runpy.run_path(str(BENCHMARK)))


def test_findings_are_seldom_false_and_intervals_cover(benchmark):
    files = pd.concat(
        benchmark.null_rates(layout, n_experts, [(k, n_experts, n) for n in range(6)], aware=False)
        for k, layout in enumerate(benchmark.LAYOUTS)
        for n_experts in (2, 12)
    )
    rates = files.mean()
    covers = rates.index.str.startswith("covers")
    assert (rates[~covers] <= 0.1).all(), rates
    assert rates[covers].between(0.9, 0.99).all(), rates


@pytest.mark.parametrize("effect", ["accuracy", "knows", "overconfident", "drift"])
def test_real_effects_are_found(benchmark, effect):
    assert benchmark.power("plain", 2, range(5), effect) >= 0.6


def test_findings_are_seldom_false_without_confidences(benchmark):
    files = benchmark.null_rates("plain", 4, range(20), aware=False, rated=False)
    assert files["gain"].mean() <= 0.1
    assert files["decision"].mean() <= 0.1
