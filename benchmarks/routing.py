"""The router beside nearest neighbours, and the default policy on answers without confidence.

The data come from METASENSE_DATA_DIR. It takes about two minutes.
"""

import json
import os
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import TfidfVectorizer

from metasense.report.markdown import with_interval
from metasense.selection import Answer, Arbiter, PolicySetup, replay_trials
from metasense.selection.router import Router
from metasense.selection.settings import PolicySettings

DATA = Path(os.environ["METASENSE_DATA_DIR"], "routing")
NEIGHBOURS = (20, 50, 100, 200, 400)
CALL_RATES = np.arange(1, 10) / 10
WEAK, STRONG = "Mixtral-8x7B-Instruct", "gpt-4-1106-preview"
APART = ["gemini-1.5-pro-002", "gemini-1.5-flash-002", "Meta-Llama-3_1-70B-Instruct", "gemma-7b"]


def by_item(trials, column):
    """A row for each item in the file's order, and a column for each expert."""
    wide = trials.pivot(index="item", columns="expert", values=column)
    return wide.loc[trials["item"].unique(), trials["expert"].unique()]


def with_bootstrap(figure, n_items, digits):
    """`figure` takes the places of some items."""
    rng = np.random.default_rng(0)
    draws = [figure(rng.integers(n_items, size=n_items)) for _ in range(1000)]
    return with_interval(figure(np.arange(n_items)), *np.percentile(draws, [2.5, 97.5]), digits)


def neighbours(train_texts, train_outcomes, texts):
    """For each k, the mean outcomes of the k most similar training texts, by TF-IDF."""
    tokens = r"[\u3040-\u9fff]|\w+|\S"
    vectorizer = TfidfVectorizer(token_pattern=tokens, sublinear_tf=True)
    known = vectorizer.fit_transform(train_texts)
    similarity = (vectorizer.transform(texts) @ known.T).astype(np.float32).toarray()
    nearest = np.argsort(-similarity, axis=1)[:, : max(NEIGHBOURS)]
    return {k: train_outcomes[nearest[:, :k]].mean(axis=1) for k in NEIGHBOURS}


def taught(train, **options):
    """The saved form of a router that has seen every expert's outcome on these items."""
    experts = list(train["expert"].unique())
    arbiter = Arbiter(experts, policy="router", burn_in=train["item"].nunique(), **options)
    arbiter.teach(train)
    return json.loads(arbiter.to_json())


def choices(saved, texts, **changes):
    """The place of the expert that it runs on each text. It is told no more outcomes."""
    edited = saved | {"arguments": saved["arguments"] | changes}
    arbiter = Arbiter.from_json(json.dumps(edited))
    answers = dict.fromkeys(arbiter.experts, Answer())
    return np.array([arbiter.experts.index(arbiter.choose(answers, input=t).expert) for t in texts])


def expected_outcomes(saved, texts):
    experts = tuple(saved["arguments"]["experts"])
    router = Router(PolicySetup(experts, (), None, False, PolicySettings()))
    router.restore(saved["learned"]["policy"])
    return np.array([router.expected_outcomes(text) for text in texts])


def gap_recovered(priority, gaps):
    """The mean over all call rates, where the strong expert gets the items of highest priority."""
    return np.cumsum(gaps[np.argsort(-priority)]).mean() / gaps.sum()


def routellm():
    trials = pd.read_parquet(DATA / "routellm.parquet").query("domain == 'mmlu'")
    outcomes = by_item(trials, "correct")[[WEAK, STRONG]].astype(float)
    texts = by_item(trials, "input")[WEAK].to_numpy()
    gaps = (outcomes[STRONG] - outcomes[WEAK]).to_numpy()
    fold = np.arange(len(gaps)) % 5
    priority = {name: np.zeros(len(gaps)) for name in ("router", *NEIGHBOURS)}
    called = np.zeros((len(CALL_RATES), len(gaps)))
    for test in (fold == number for number in range(5)):
        train = trials[trials["item"].isin(outcomes.index[~test])]
        saved = taught(train, costs={WEAK: 0, STRONG: 1}, budget=0.5)
        expected = neighbours(texts[~test], outcomes.to_numpy()[~test], texts[test])
        expected["router"] = expected_outcomes(saved, texts[test])
        for name, values in expected.items():
            priority[name][test] = values[:, 1] - values[:, 0]
        for row, rate in enumerate(CALL_RATES):
            called[row, test] = choices(saved, texts[test], budget=rate)

    def ranked(name, rows):
        return gap_recovered(priority[name][rows], gaps[rows])

    def on_budgets(rows):
        shares = called[:, rows] @ gaps[rows] / gaps[rows].sum()
        return np.trapezoid([0, *shares, 1], [0, *called[:, rows].mean(axis=1), 1])

    k = max(NEIGHBOURS, key=lambda k: gap_recovered(priority[k], gaps))
    figures = {
        "router, items ranked": lambda rows: ranked("router", rows),
        "router, live on nine budgets": on_budgets,
        f"{k} nearest neighbours, ranked": lambda rows: ranked(k, rows),
        "router − neighbours": lambda rows: ranked("router", rows) - ranked(k, rows),
    }
    for name, figure in figures.items():
        print(f"routellm, {name}: {with_bootstrap(figure, len(gaps), '.3f')}")
    print("routellm, share of calls on budgets of 0.1 to 0.9:", called.mean(axis=1).round(3))


def routerdc():
    trials = pd.read_parquet(DATA / "routerdc.parquet")
    trials = trials[~trials["domain"].str.startswith("ood")]
    train, test = (trials[trials["split"] == split] for split in ("train", "test"))
    quality = by_item(test, "quality")
    experts, quality = list(quality.columns), quality.to_numpy()
    items = test.drop_duplicates("item")
    task = pd.factorize(items["domain"])[0]
    best = pd.DataFrame(quality).groupby(task).mean().mean().argmax()

    def gain(chosen, rows):
        gains = quality[rows, chosen[rows]] - quality[rows, best]
        return 100 * np.mean(np.bincount(task[rows], gains) / np.bincount(task[rows]))

    saved = taught(train)
    expected = neighbours(
        train.drop_duplicates("item")["input"], by_item(train, "quality").to_numpy(), items["input"]
    )
    k = max(NEIGHBOURS, key=lambda k: gain(expected[k].argmax(axis=1), np.arange(len(items))))
    replayed = replay_trials(
        pd.concat([train, test]), policy="router", burn_in=train["item"].nunique()
    )
    chosen = {
        "router": choices(saved, items["input"]),
        "router, learning on from its own choices": replayed.choices["chosen"].map(experts.index),
        f"{k} nearest neighbours": expected[k].argmax(axis=1),
    }
    for name, places in chosen.items():
        figure = with_bootstrap(partial(gain, np.asarray(places)), len(task), "+.1f")
        print(f"routerdc, {name}: {figure}")
    print(f"routerdc, the saved router: {len(json.dumps(saved)) / 1e3:.0f} kB")
    embeddings = np.random.default_rng(0).normal(size=(2000, 1536))
    for name, inputs in (("text", items["input"][:2000]), ("1,536 numbers", embeddings)):
        print(f"A decision and its update, 7 experts, {name}: {speed(experts, inputs):.2f} ms")


def speed(experts, inputs):
    """CPU time for an item, in ms."""
    costs = {name: 1 + place for place, name in enumerate(experts)}
    arbiter = Arbiter(experts, policy="router", costs=costs, budget=2)
    answers = dict.fromkeys(experts, Answer())
    start = time.process_time()
    for number, given in enumerate(inputs):
        arbiter.learn(arbiter.choose(answers, input=given), correct=number % 3 > 0)
    return 1000 * (time.process_time() - start) / len(inputs)


def mmlu_pro():
    everyone = pd.read_parquet(DATA / "mmlu_pro.parquet")
    for name, trials in (("nine", everyone[~everyone["expert"].isin(APART)]), ("13", everyone)):
        result = replay_trials(trials)
        gain = 100 * np.array([result.gain, result.gain_lower, result.gain_upper])
        best = by_item(trials, "correct")[result.best_expert].to_numpy(float)[100:]
        modes = by_item(trials, "prediction").mode(axis=1)[100:]
        labels = by_item(trials, "label").iloc[100:, 0]
        plurality = (modes.eq(labels, axis=0).sum(axis=1) / modes.count(axis=1)).fillna(0)
        print(
            f"mmlu_pro, {name}: {with_interval(*gain, '+.1f')}; "
            f"plurality vote, {100 * (plurality - best).mean():+.1f}"
        )


if __name__ == "__main__":
    mmlu_pro()
    routellm()
    routerdc()
