"""Reading answers, scoring replays and sweeps, and the command."""

import json

import numpy as np
import pandas as pd
import pytest

from metasense.cli import main
from metasense.errors import MetasenseError
from metasense.selection import replay_trials, sweep_trials
from metasense.selection.runs import play
from metasense.selection.settings import RunSettings
from metasense.selection.sweep import sweep
from metasense.trials.reading import read_trials
from metasense.trials.stored import StoredTrials, write_stored

from streams import CLASSES, classifier_trials, long_table

PLAIN = ["item", "expert", "confidence", "correct"]


def outcomes(trials):
    return trials.pivot(index="item", columns="expert", values="correct").iloc[100:]


@pytest.fixture
def command(trials, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    trials[PLAIN].to_csv("trials.csv", index=False)

    def run(*flags, status=0):
        assert main(["replay", *flags]) == status
        printed = capsys.readouterr()
        return printed.err if status else printed.out

    return run


@pytest.fixture
def plays(monkeypatch):
    """The name of the policy in each run that is played."""
    names = []

    def counted(matrix, policy, *others):
        names.append(policy.name)
        return play(matrix, policy, *others)

    monkeypatch.setattr("metasense.selection.sweep.play", counted)
    return names


def test_the_figures_follow_from_the_choices_written(command, trials):
    figures = json.loads(command("trials.csv", "--experts", "c,a", "--json", "--out", "chosen.csv"))
    right, chosen = outcomes(trials)[["a", "c"]], pd.read_csv("chosen.csv")
    assert list(chosen) == ["item", "chosen"]
    assert chosen["item"].tolist() == list(range(100, 600))
    assert figures["accuracy"] == np.mean([right.at[i, e] for i, e in chosen.to_numpy()])
    assert figures["best_single"] == right.mean().max()
    assert figures["oracle"] == right.any(axis=1).mean()
    assert figures["gain_lower"] < figures["gain"] < figures["gain_upper"]
    assert (figures["policy"], figures["best_expert"]) == ("metacognitive", "c")


def test_the_hindsight_policies_reach_their_figures(trials):
    for policy in ("best_single", "oracle"):
        replay = replay_trials(trials[PLAIN], policy=policy)
        assert replay.accuracy == getattr(replay, policy)


def test_rows_by_expert_in_several_files_read_as_one_table(trials, tmp_path):
    for name, rows in trials.groupby("expert"):
        write_stored(StoredTrials(rows, classes=tuple(CLASSES)), tmp_path / f"{name}.parquet")
    whole = replay_trials(trials, policy="fusion", classes=CLASSES)
    assert replay_trials(sorted(tmp_path.iterdir()), policy="fusion") == whole


def test_probabilities_in_csv_and_numbered_classes_give_the_same(trials, tmp_path):
    whole = replay_trials(trials, policy="fusion", classes=CLASSES)
    listed = trials.assign(probabilities=[json.dumps(list(p)) for p in trials["probabilities"]])
    listed.to_csv(tmp_path / "t.csv", index=False)
    assert replay_trials(tmp_path / "t.csv", policy="fusion", classes=CLASSES) == whole
    numbered = trials.drop(columns=["prediction", "correct"])
    numbered["label"] = numbered["label"].map(CLASSES.index)
    assert replay_trials(numbered, policy="fusion") == whole


def test_probabilities_of_unnamed_classes_are_left_unused_with_a_warning(trials, caplog):
    assert replay_trials(trials) == replay_trials(trials.drop(columns="probabilities"))
    assert "--classes" in caplog.text
    with pytest.raises(MetasenseError, match="in their order"):
        replay_trials(trials, classes=CLASSES[::-1])


def test_items_without_every_outcome_are_played_but_not_scored(trials, caplog):
    gappy = trials[PLAIN].astype({"correct": object}).drop(index=[450])
    gappy.loc[601, "confidence"], gappy.loc[752, "correct"] = np.nan, None
    replay = replay_trials(gappy)
    assert (replay.n_items, len(replay.choices)) == (498, 500)
    assert replay.best_single == outcomes(trials).drop([150, 250]).mean().max()
    assert "only the 498 of the 500 items" in caplog.text


def test_labels_that_never_come_teach_nothing(trials):
    flipped = trials.assign(correct=~trials["correct"])
    first, second = (replay_trials(t[PLAIN], labelled=0).choices for t in (trials, flipped))
    assert first["chosen"].equals(second["chosen"])
    assert first["chosen"].equals(replay_trials(trials[PLAIN], delay=10**9).choices["chosen"])


def test_ratings_and_a_cost_column_are_read(trials):
    rated = trials[PLAIN].assign(
        confidence=(trials["confidence"] * 6).round(),
        cost=trials["expert"].map({"a": 1, "b": 2, "c": 4}),
    )
    replay = replay_trials(rated)
    assert replay.gain > 0.02
    assert (replay.cost, replay.best_single_cost) == (7, 4)


@pytest.mark.parametrize(
    ("change", "flags", "message"),
    [
        (None, ["--experts", "a,z"], "trials.csv has no expert z. It has a, b, c."),
        (None, ["--experts", "a,a"], "has a twice"),
        (None, ["--policy", "ucb"], "no policy 'ucb'"),
        (None, ["--policy", "fusion"], "fusion needs the probabilities"),
        (None, ["--feedback", "some"], "feedback must be"),
        (None, ["--burn-in", "600"], "has 600 items, and the burn-in alone takes 600"),
        (None, ["--out", "trials.csv"], "would replace trials.csv"),
        (None, ["--pairs", "--out", "o.csv"], "use --report"),
        (lambda t: t[:90], [], "has 30 items, and the burn-in alone takes 100"),
        (
            lambda t: pd.concat([t, t[4:5]]),
            [],
            "row 1802 (item 1, expert b) repeats an earlier row",
        ),
        (lambda t: t.drop(columns="item"), [], "has no item column"),
        (lambda t: t.drop(columns="correct"), [], "needs a correct column"),
        (lambda t: t.assign(expert=""), [], "expert is empty in every row"),
        (
            lambda t: t.assign(confidence=t["confidence"].mask(t.index == 3, np.inf)),
            [],
            "row 5: confidence is 'inf'",
        ),
        (lambda t: t.assign(confidence=np.nan), [], "confidence is empty in every row"),
        (lambda t: t.drop(columns="confidence"), ["--policy", "linucb"], "needs confidences"),
        (lambda t: t[t["item"] % 3 != t.index % 3], [], "no item after the burn-in with a graded"),
        (lambda t: t.assign(label=t["expert"]), [], "another label"),
    ],
)
def test_bad_input_is_named(command, trials, change, flags, message):
    if change:
        change(trials[PLAIN]).to_csv("trials.csv", index=False)
    assert message in command("trials.csv", *flags, status=1)


def test_names_stay_text_in_the_files_written(command, trials, tmp_path):
    trials[PLAIN].replace({"c": "=cmd|$x$"}).to_csv("trials.csv", index=False)
    command("trials.csv", "--out", "chosen.csv", "--report", "report")
    assert set(pd.read_csv("chosen.csv")["chosen"]) == {"a", "b", "'=cmd|$x$"}
    assert (tmp_path / "report/regret.png").exists()


def test_a_sweeps_rows_are_single_replays_and_their_means(trials):
    grid = {"feedback": ["full", "chosen"], "alpha": [0.1, 1]}
    policies = ["linucb", "ridge", "random"]
    found = sweep_trials(
        trials[PLAIN],
        pools=["pairs", "all"],
        policies=policies,
        grid=grid,
        seeds=3,
        against="ridge",
    )
    table = found.table.set_index(["pool", "variant"])
    assert len(table) == 5 * (4 + 2 + 1)
    alone = replay_trials(
        trials[PLAIN], experts=["a", "c"], policy="linucb", feedback="chosen", alpha=1
    )
    row = table.loc["a+c", "linucb feedback=chosen alpha=1"]
    assert (row["accuracy"], row["gain_lower"]) == (alone.accuracy, alone.gain_lower)
    assert row["difference"] == pytest.approx(
        alone.accuracy - table.loc["a+c", "ridge feedback=full"]["accuracy"]
    )

    seeded = [replay_trials(trials[PLAIN], policy="random", seed=n).accuracy for n in range(3)]
    assert table.loc["all", "random"]["accuracy"] == pytest.approx(np.mean(seeded))
    assert table.loc["all", "random"]["sd_over_seeds"] == pytest.approx(np.std(seeded, ddof=1))
    figures = table[["accuracy", "best_single", "oracle", "gain"]]
    of_pairs = figures.loc[["a+b", "a+c", "b+c"]].groupby("variant", sort=False).mean()
    assert figures.loc["mean of pairs"].to_numpy() == pytest.approx(of_pairs.to_numpy())
    final = found.regret.groupby(["pool", "variant"], sort=False)["regret"].last()
    assert final.to_numpy() == pytest.approx(-500 * table["gain"].to_numpy())


def test_a_longer_sweeps_runs_serve_its_first_items_without_a_second_play(trials, plays):
    matrix = read_trials(trials[PLAIN]).matrix()
    arguments = ["pairs"], ["lints", "best_single", "oracle"], {}, RunSettings(labelled=0.5)
    expected = sweep(matrix.head(250), *arguments, seeds=2)
    whole = sweep(matrix, *arguments, seeds=2, keep_runs=True)
    assert [len(run.chosen) for run in whole.runs["a+c", "lints"]] == [600, 600]
    plays.clear()
    assert sweep(matrix.head(250), *arguments, seeds=2, longer=whole).table.equals(expected.table)
    assert set(plays) == {"best_single"}  # who is best depends on the later items


def test_a_replay_with_a_report_plays_once(command, plays):
    figures = json.loads(command("trials.csv", "--report", "out", "--json"))
    assert plays == ["metacognitive"]
    assert pd.read_csv("out/sweep.csv")["gain"].tolist() == [pytest.approx(figures["gain"])]


def test_decoded_trials_and_the_reading_keywords_are_taken(trials):
    expected = replay_trials(trials[PLAIN])
    assert replay_trials(read_trials(trials[PLAIN])) == expected
    percent = trials[PLAIN].assign(confidence=100 * trials["confidence"])
    assert replay_trials(percent, scale="percent").accuracy == expected.accuracy
    doubt = trials[PLAIN].assign(confidence=1 - trials["confidence"])
    table = sweep_trials(doubt, policies=["highest_confidence"], scale="reversed").table
    assert (
        table["accuracy"][0] == replay_trials(trials[PLAIN], policy="highest_confidence").accuracy
    )


def test_an_item_without_any_confidence_is_an_error_of_the_policy(trials):
    hopeless = trials["item"].isin(range(500, 600))
    unrated = trials[PLAIN].assign(confidence=trials["confidence"].mask(hopeless))
    replay = replay_trials(unrated)
    assert replay.n_items == 500
    assert replay.accuracy == replay.choices["correct"][:400].sum() / 500
    assert replay.best_single == outcomes(trials).mean().max()
    assert "100 here, are a policy's errors" in replay.warnings[0]


def test_a_log_with_the_dear_expert_on_hard_items_only_says_what_was_scored(command, trials):
    cheap = trials[trials["expert"] == "a"].set_index("item")
    hard = cheap["confidence"] < 0.6
    on_hard = trials["item"].map(hard)
    trials[(trials["expert"] == "a") | ((trials["expert"] == "c") & on_hard)][PLAIN].to_csv(
        "log.csv", index=False
    )
    hard, right = hard[100:], cheap["correct"][100:]
    (warning,) = json.loads(command("log.csv", "--json"))["warnings"]
    assert f"only the {hard.sum()} of the 500 items" in warning
    assert f"c has none on {(~hard).sum()}" in warning
    assert f"a is right on {right[hard].mean():.0%} of the scored items" in warning
    assert f"and on {right[~hard].mean():.0%} of its {(~hard).sum()} others" in warning
    assert f"over the {hard.sum()} items" in command("log.csv", "--policy", "ridge,random")


def test_intervals_are_paired():
    right = np.random.default_rng(0).random(1100) < 0.5
    twins = long_table(np.full((1100, 2), 0.5), np.column_stack([right, right]))
    replay = replay_trials(twins, policy="random")
    assert (replay.gain_lower, replay.gain_upper) == (0, 0)


def test_intervals_cover_the_true_gain():
    def replayed(n_items, seed):
        trials = classifier_trials(n_items, (1.0, 1.8), seed=seed)
        return replay_trials(trials[PLAIN], policy="highest_confidence")

    truth = replayed(100_000, 999).gain
    covered = [
        r.gain_lower <= truth <= r.gain_upper for r in (replayed(1000, n) for n in range(100))
    ]
    assert 0.88 <= np.mean(covered) < 1


def test_the_command_sweeps_budgets_and_plots_accuracy_against_cost(command, tmp_path):
    flags = [
        "--policy",
        "cascade",
        "--costs",
        "a=1,b=2,c=9",
        "--budget",
        "1,4,12",
        "--report",
        "out",
    ]
    rows = json.loads(command("trials.csv", *flags, "--json"))
    assert [row["budget"] for row in rows] == [1, 4, 12]
    assert rows[0]["accuracy"] < rows[1]["accuracy"] < rows[2]["accuracy"]
    written = {path.name for path in (tmp_path / "out").iterdir()}
    assert written == {"sweep.csv", "regret.csv", "regret.png", "costs.png"}
    assert "mean of pairs" in command("trials.csv", "--pairs", "--policy", "all")


def test_the_default_policy_holds_its_gains_on_drifting_language_models(data_dir):
    trials = pd.read_parquet(data_dir / "predictions/llm_drift.parquet")
    accuracy = trials.groupby("expert")["correct"].mean()
    close = [
        [a, b]
        for a in accuracy.index
        for b in accuracy.index
        if 0 < accuracy[a] - accuracy[b] <= 0.04
    ]
    assert len(close) == 6
    mean = sweep_trials(
        trials, pools=close, policies=["metacognitive"], against="ridge"
    ).table.iloc[-1]
    assert mean["gain"] >= 0.025
    assert mean["difference"] > 0
    assert replay_trials(trials, experts=accuracy.index.drop("gpt-4-turbo")).gain >= 0.03
    assert replay_trials(trials, experts=["Yi-6b", "gpt-4-turbo"]).gain >= -0.002
