"""Saved arbiters: today's format, the earlier one, and damaged files."""

import json
import random
from pathlib import Path

import numpy as np
import pytest

from metasense.errors import MetasenseError
from metasense.selection import Answer, Arbiter

from streams import EXPERTS, OPTIONS, CheapFirst, by_item, live

STORED = Path(__file__).with_name("stored")
# For each sample, what the release that wrote it decided in `later_decisions`.
LATER = json.loads((STORED / "later-decisions.json").read_text())


def later_decisions(arbiter):
    """Learn the pending items, and then decide and learn 40 more."""
    rng, decisions = random.Random(0), []
    for item in arbiter.pending:
        arbiter.learn(item, label="no")
    for _ in range(40):
        chances = {"a": rng.random(), "b": rng.random()}
        answers = {name: Answer(probabilities=[p, 1 - p]) for name, p in chances.items()}
        decision = arbiter.choose(answers)
        arbiter.learn(decision, label="yes" if rng.random() < chances["b"] else "no")
        decisions.append([decision.item, decision.expert, decision.prediction, decision.p_correct])
    return decisions


@pytest.fixture
def saved(trials, tmp_path):
    arbiter = Arbiter(EXPERTS, **OPTIONS)
    live(list(by_item(trials))[:120], arbiter, delay=2)
    arbiter.save(path := tmp_path / "arbiter.json")
    return path


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda d: d.update(format=4), "format 4, so upgrade"),
        (lambda d: d.pop("kind"), "not a saved arbiter"),
        (lambda d: d.pop("learned"), "lacks 'learned'"),
        (lambda d: d["arguments"]["experts"].reverse(), "changed or damaged"),
        (lambda d: d["learned"]["pending"][0]["record"].update(chosen=1e9), "changed or damaged"),
        (lambda d: d["arguments"].update(window=50), "does not fit its arguments"),
        (lambda d: d["arguments"].update(memory="long"), "memory must"),
    ],
)
def test_a_damaged_file_is_named(saved, damage, message):
    damage(document := json.loads(saved.read_text()))
    saved.write_text(json.dumps(document))
    with pytest.raises(MetasenseError, match=f"arbiter.json cannot be loaded: .*{message}"):
        Arbiter.load(saved)


def test_a_cut_or_absent_file_is_named(saved):
    saved.write_bytes(saved.read_bytes()[:1000])
    for path in (saved, saved.with_name("absent.json")):
        with pytest.raises(MetasenseError, match=path.name):
            Arbiter.load(path)


def test_the_file_is_strict_json_whose_threshold_may_be_edited(saved):
    document = json.loads(saved.read_text(), parse_constant=pytest.fail)
    document["arguments"]["abstain_below"] = 1
    saved.write_text(json.dumps(document, sort_keys=True, indent=1))
    assert Arbiter.load(saved).choose({"a": Answer(probabilities=[1, 0, 0, 0, 0])}).abstained


# The cascade now chooses otherwise, and its migration has a test of its own.
@pytest.mark.parametrize("policy", ["metacognitive", "linucb", "adapted_single"])
def test_an_arbiter_of_format_1_decides_as_it_did(policy):
    arbiter = Arbiter.load(STORED / f"format1-{policy}.json")
    arbiter.learn(arbiter.pending[0], label="no")
    decision = arbiter.choose(
        {"a": Answer(probabilities=[0.7, 0.3]), "b": Answer(probabilities=[0.2, 0.8])}
    )
    prediction, p_correct = json.loads((STORED / "decisions.json").read_text())[policy]
    assert (decision.prediction, decision.p_correct) == (prediction, pytest.approx(p_correct))


@pytest.mark.parametrize("sample", LATER)
def test_a_stored_sample_goes_on_as_it_did_when_written_and_after_another_save(sample):
    policy = CheapFirst if "cheap_first" in sample else None
    arbiter = Arbiter.load(STORED / f"{sample}.json", policy=policy)
    assert arbiter.pending
    text = arbiter.to_json()
    assert json.loads(text)["format"] == 3
    for loaded in (arbiter, Arbiter.from_json(text, policy=policy)):
        expected = [[*choice, pytest.approx(p, rel=1e-9)] for *choice, p in LATER[sample]]
        assert later_decisions(loaded) == expected


def test_a_changed_file_of_format_1_is_refused():
    document = json.loads((STORED / "format1-cascade.json").read_text())
    document["learned"]["state"]["0.correctness.mean"][0] += 1
    with pytest.raises(MetasenseError, match="changed or damaged"):
        Arbiter.from_json(json.dumps(document))


def test_the_state_is_keyed_by_name():
    learned = json.loads(Arbiter(EXPERTS, policy="adapted_single", **OPTIONS).to_json())["learned"]
    assert learned["engine"]["decided"] == [0]
    assert {"recent.right", "blend.mean/a", "blend.mean/c"} <= learned["policy"].keys()


def test_a_tool_may_sort_the_keys_and_write_whole_numbers_plainly(saved):
    def plainly(text):
        return int(float(text)) if float(text).is_integer() else float(text)

    rewritten = json.dumps(json.loads(saved.read_text(), parse_float=plainly), sort_keys=True)
    assert json.loads(Arbiter.from_json(rewritten).to_json()) == json.loads(saved.read_text())


def test_loading_runs_no_code_that_the_file_names(tmp_path):
    marker, script = tmp_path / "ran", tmp_path / "policy.py"
    script.write_text(f"open({str(marker)!r}, 'w').close()")
    for argument in ("policy", "abstention"):
        document = json.loads(Arbiter(EXPERTS).to_json())
        document["arguments"][argument] = f"{script}:Own"
        with pytest.raises(MetasenseError, match=f"is not built in, so give .* as {argument}"):
            Arbiter.from_json(json.dumps(document))
    assert not marker.exists()


def test_the_class_given_must_be_the_one_that_was_saved():
    with pytest.raises(MetasenseError, match="'cheap_first' is not built in"):
        Arbiter.from_json(Arbiter(EXPERTS, policy=CheapFirst).to_json())
    with pytest.raises(MetasenseError, match="is 'metacognitive', not 'cheap_first'"):
        Arbiter.from_json(Arbiter(EXPERTS).to_json(), policy=CheapFirst)


@pytest.mark.parametrize(
    ("policy", "dtype", "most_bytes"),
    [("fusion", float, 3), (CheapFirst, np.float32, 6), (CheapFirst, float, 11)],
)
def test_many_classes_take_few_bytes_and_lose_nothing(policy, dtype, most_bytes):
    rng = np.random.default_rng(0)
    probabilities = rng.dirichlet(np.ones(1000), size=(41, 3)).astype(dtype)
    *earlier, last = [
        {name: Answer(probabilities=p) for name, p in zip(EXPERTS, row, strict=True)}
        for row in probabilities
    ]
    arbiter = Arbiter(EXPERTS, policy=policy, classes=range(1000))
    empty = len(arbiter.to_json())
    for answers in earlier:
        arbiter.choose(answers)
    text = arbiter.to_json()
    assert len(text) - empty < (most_bytes + 0.5) * probabilities[:40].size
    loaded = Arbiter.from_json(text, policy=None if policy == "fusion" else policy)
    assert loaded.to_json() == text
    for twin in (arbiter, loaded):
        for item in twin.pending:
            twin.learn(item, label=item)
    assert loaded.choose(last) == arbiter.choose(last)
