"""The monitor on the journal of a real gateway."""

import shutil
import socket

import pytest

from metasense.cli import main
from metasense.errors import MetasenseError
from metasense.selection import Arbiter
from metasense.service.monitoring import without_secret

from gateways import gateway
from monitored_inbox import Monitor, grades_in
from streams import CLASSES, EXPERTS, classifier_trials

pytestmark = pytest.mark.slow
TRIALS = classifier_trials(30)


@pytest.fixture
def monitor(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Monitor(tmp_path, capsys)


def serve(state, arbiter=None):
    (arbiter or Arbiter(EXPERTS)).save("arbiter.json")
    return gateway("--arbiter", "arbiter.json", "--state", state)


def choose(serving, trials, parts=("confidence", "prediction")):
    for item, rows in trials.groupby("item"):
        answers = rows.set_index("expert")[list(parts)].map(_plain).to_dict("index")
        serving.post("/choose", item=int(item), answers=answers)


def _plain(cell):
    return cell.tolist() if hasattr(cell, "tolist") else cell


def label(serving, trials):
    for row in trials.drop_duplicates("item").itertuples():
        serving.post("/feedback", item=row.item, label=row.label)


def test_feedback_files_and_exports_join_the_journals_items_once(monitor):
    with serve("gateway") as serving:
        choose(serving, TRIALS)
        label(serving, TRIALS[:30])
        assert monitor({}, "--journal", "gateway")["new_items"] == 30
        assert monitor.grades() == grades_in(TRIALS[:30])
        label(serving, TRIALS[30:60])
    assert main(["journal", "gateway", "--out", str(monitor.inbox / "export.csv")]) == 0
    monitor.forget_output()
    for _ in range(2):
        result = monitor({"labels": TRIALS[45:][["item", "label"]]}, "--journal", "gateway")
        assert (result["items"], monitor.kinds, monitor.grades()) == (30, [], grades_in(TRIALS))


def test_files_may_have_other_items_under_the_journals_ids(monitor):
    """With confidences as coarse as stated ones, some of their answers are equal by chance."""
    before, live, after = (
        rows.assign(confidence=rows["confidence"].gt(0.6) * 0.4 + 0.5).drop(columns="probabilities")
        for rows in (classifier_trials(30, [1.5], seed=seed) for seed in range(3))
    )
    with serve("gateway") as serving:
        choose(serving, live)
        assert monitor({"1": before}, "--journal", "gateway")["items"] == 60
        label(serving, live)
    assert monitor({"2": after}, "--journal", "gateway")["items"] == 90
    assert (monitor.kinds, monitor.grades()) == ([], grades_in(before, after, live))


@pytest.mark.parametrize("is_restored", [False, True])
def test_a_new_or_restored_journal_may_use_the_ids_again(monitor, is_restored):
    with serve("gateway"):
        pass
    shutil.copytree("gateway", "backup")
    with serve("gateway") as serving:
        choose(serving, TRIALS)
    monitor({}, "--journal", "gateway")
    with serve(other := "backup" if is_restored else "new") as serving:
        choose(serving, classifier_trials(5, seed=1))
    assert monitor({}, "--journal", other)["new_items"] == 5
    assert monitor({}, "--journal", other)["new_items"] == 0
    if not is_restored:
        assert monitor({}, "--journal", "gateway")["new_items"] == 0


def test_the_journals_budget_is_watched_unless_another_is_given(tmp_path, monitor, capsys):
    arbiter = Arbiter(["a", "b"], policy="cascade", costs={"a": 1, "b": 2}, budget=1.5)
    with serve("gateway", arbiter) as serving:
        for _ in range(150):
            serving.post("/choose", answers={name: {"confidence": 0.7, "cost": 9} for name in "ab"})
    monitor({}, "--journal", "gateway")
    assert monitor.kinds == ["arbiter.budget-at-risk"]
    generous = Monitor(tmp_path / "other", capsys)
    assert generous({}, "--journal", "gateway", "--budget", "20")["events"] == []


def test_a_long_burn_in_does_not_put_the_budget_at_risk(monitor):
    costs = {"a": 1, "b": 9}
    arbiter = Arbiter(["a", "b"], policy="cascade", costs=costs, budget=1.5, burn_in=150)
    with serve("gateway", arbiter) as serving:
        for _ in range(150):
            serving.post("/choose", answers={"a": 0.7, "b": 0.7})
    assert monitor({}, "--journal", "gateway")["events"] == []


def test_a_combined_answer_is_followed_and_is_no_expert_of_the_arbiter(monitor):
    with serve("gateway", Arbiter(EXPERTS, policy="fusion", classes=CLASSES)) as serving:
        choose(serving, TRIALS, ["probabilities"])
        label(serving, TRIALS)
    result = monitor({}, "--journal", "gateway")
    labels = {row["expert"]: row["labels"] for row in result["estimates"]}
    assert labels == dict.fromkeys([*EXPERTS, "(combined)"], 30)
    assert Arbiter.load(monitor.state / "arbiter.json").experts == tuple(EXPERTS)


def test_a_database_that_is_down_shows_no_password_and_holds_up_no_file(monitor, monkeypatch):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"postgresql://me:hunter2@127.0.0.1:{closed.getsockname()[1]}/ours"
        monkeypatch.setenv("OUR_JOURNAL", url)
        files = {"1": TRIALS.drop(columns="probabilities")}
        assert monitor(files, "--journal-env", "OUR_JOURNAL", status=75)["items"] == 30
    assert "error: The journal" in monitor.log
    assert "hunter2" not in monitor.log
    assert main(["monitor", "--journal-env", url]) == 1
    assert "hunter2" not in monitor.forget_output()


@pytest.mark.parametrize(
    "url", ["postgresql://me:hunter2@db/x", "postgresql://me@db/x?password=hunter2"]
)
def test_a_flow_takes_no_password_as_a_parameter(url):
    with pytest.raises(MetasenseError, match="journal_env") as refusal:
        without_secret(url)
    assert "hunter2" not in str(refusal.value)
    assert without_secret("postgresql://me@db:5432/x") == "postgresql://me@db:5432/x"
