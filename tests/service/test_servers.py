"""`metasense serve` and the flows, against real servers, workers and schedules."""

import json
import re
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, HTTPServer

import psutil
import pytest
from dask.system import CPU_COUNT
from ruamel.yaml import YAML

from metasense.llm import Assistant
from metasense.pipeline.params_file import load_params
from metasense.selection import Answer, Arbiter

from gateways import gateway
from helpers import edit
from import_graph import ROOT
from projects import eventually, free_port, request
from streams import falling_expert

pytestmark = pytest.mark.slow
FAILING_TWICE = """
import os, pathlib
if os.environ["DVC_STAGE"] == "expert@own":
    if not (mark := pathlib.Path("tried")).exists():
        mark.touch()
        raise ConnectionError("the line dropped")
    raise ValueError("a bug")
"""


@pytest.fixture(scope="module")
def served(tiny, tmp_path_factory):
    project = tiny.copy(tmp_path_factory.mktemp("served") / "my project")
    edit(project.folder / "params.yaml", "alpha: 0.5", "alpha: 2.0")
    config = YAML().load(file := project.folder / "prefect.yaml")
    for deployment in config["deployments"]:
        deployment["schedules"] = [{"interval": 30, "active": deployment["name"] == "reproduce"}]
    YAML().dump(config, file)
    project.environment["OUR_JOURNAL"] = str(project.folder.parent / "a secret place")
    project.port, project.mlflow_port = free_port(), free_port()
    ports = ["--prefect-port", str(project.port), "--mlflow-port", str(project.mlflow_port)]
    with project.started("metasense", "serve", *ports, output=subprocess.PIPE) as project.server:
        project.banner = ""
        while "Ctrl-C" not in project.banner:
            project.banner += (line := project.server.stdout.readline())
            assert line, project.banner
        project.environment["PREFECT_API_URL"] = f"http://127.0.0.1:{project.port}/api"
        try:
            (project.scheduled, *_) = eventually(
                lambda: flow_runs(project, state={"type": {"any_": ["RUNNING"]}})
            )
        finally:
            project.run(
                "prefect",
                "--no-prompt",
                "deployment",
                "schedule",
                "clear",
                "-y",
                "reproduce/reproduce",
            )
        active = {"type": {"any_": ["SCHEDULED", "PENDING", "RUNNING"]}}
        eventually(lambda: not flow_runs(project, state=active))
        yield project


def flow_runs(project, **conditions):
    return request(project.port, "/api/flow_runs/filter", {"flow_runs": conditions})


def ended(project, run):
    def latest():
        (found,) = flow_runs(project, id={"any_": [run["id"]]})
        return found["end_time"] and found

    return eventually(latest)


def deployed(project, name, **parameters):
    deployment = request(project.port, f"/api/deployments/name/{name}/{name}")["id"]
    body = {"parameters": parameters}
    return ended(
        project, request(project.port, f"/api/deployments/{deployment}/create_flow_run", body)
    )


def of_run(project, kind, run):
    return request(
        project.port, f"/api/{kind}/filter", {"flow_runs": {"id": {"any_": [run["id"]]}}}
    )


def alive(processes):
    return [p for p in processes if p.is_running() and p.status() != psutil.STATUS_ZOMBIE]


def served_reply(project, model, rows):
    port, store = free_port(), f"sqlite:///{project.folder}/.mlflow/mlflow.db"
    command = ["mlflow", "models", "serve", "--env-manager", "local", "-h", "127.0.0.1"]
    with project.started(
        *command, "-p", str(port), "-m", f"models:/{model}/latest", MLFLOW_TRACKING_URI=store
    ):
        return eventually(lambda: request(port, "/invocations", {"dataframe_records": rows}), 180)[
            "predictions"
        ]


def test_a_schedule_fires_and_mlflow_has_the_whole_run(served):
    run = ended(served, served.scheduled)
    assert (run["state_name"], run["auto_scheduled"]) == ("Completed", True)
    stages = load_params(served.folder / "params.yaml").stages()
    tasks = eventually(
        lambda: (
            (found := of_run(served, "task_runs", run))
            and all(t["end_time"] for t in found)
            and found
        )
    )
    tasks = {task["name"]: task for task in tasks}
    ran = ["replay@tints", "sweep@tints", "summary"]
    states = {name: task["state_name"] for name, task in tasks.items()}
    assert states == dict.fromkeys(stages, "Cached") | dict.fromkeys(ran, "Completed")
    assert {a["key"] for a in of_run(served, "artifacts", run)} == {"stages", "results", "summary"}
    if CPU_COUNT > 1:
        assert tasks["sweep@tints"]["start_time"] < tasks["replay@tints"]["end_time"]

    (parent,) = [r for r in served.runs() if r.data.tags["prefect.flow_run_id"] == run["id"]]
    shown = request(served.mlflow_port, f"/api/2.0/mlflow/runs/get?run_id={parent.info.run_id}")
    assert shown["run"]["info"]["status"] == "FINISHED"
    assert {child.info.run_name for child in served.runs(parent)} == set(ran)
    assert {name.split("/")[0] for name in parent.data.metrics} == {
        s.split("@")[0] for s in stages
    } - {"code", "selector", "summary"}


def test_overlapping_runs_take_turns(served):
    edit(served.folder / "params.yaml", "bins: 15", "bins: 10")
    with ThreadPoolExecutor() as threads:
        outputs = list(
            threads.map(lambda _: served.run(sys.executable, "flows/reproduce.py"), "ab")
        )
    assert sorted(output.count("Running stage") for output in outputs) == [0, 2]
    assert "Waiting for another run" in "".join(outputs)
    first, second = served.runs()[-2:]
    assert first.data.metrics == second.data.metrics != {}


def test_only_a_transient_error_is_tried_again(served):
    own = served.folder / "models/own.py"
    text = own.read_text()
    own.write_text(text + FAILING_TWICE)
    run = deployed(served, "reproduce")
    own.write_text(text)
    assert run["state_name"] == "Failed"
    assert (
        "expert@own: models/own.py:features, line 14: ValueError: a bug" in run["state"]["message"]
    )
    (task,) = [task for task in of_run(served, "task_runs", run) if task["name"] == "expert@own"]
    assert task["run_count"] == 2
    assert served.runs()[-1].info.status == "FAILED"


def test_ctrl_c_ends_a_flow_and_its_stage(served):
    own = served.folder / "models/own.py"
    own.write_text(
        (text := own.read_text()) + "import time\nopen('asleep', 'w')\ntime.sleep(9999)\n"
    )
    with served.started(sys.executable, "flows/reproduce.py") as flow:
        eventually((served.folder / "asleep").exists)
        own.write_text(text)
        family = psutil.Process(flow.pid).children(recursive=True)
        flow.send_signal(signal.SIGINT)
        assert flow.wait(120) == 130
    assert not alive(family)


@contextmanager
def webhook_receiver():
    """Its address, and the list of the bodies that it has had."""
    bodies = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            bodies.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(204)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}", bodies
        server.shutdown()


def released_flow(project):
    """As the projects of the last release have it. Without git's history, today's stands in."""
    shown = subprocess.run(
        ["git", "show", "6875b2b:flows/monitor.py"], cwd=ROOT, capture_output=True
    )
    today = (project.folder / "flows/monitor.py").read_bytes()
    (project.folder / "flows/released.py").write_bytes(shown.stdout or today)
    return "flows/released.py"


def test_the_monitor_calls_a_webhook_and_its_arbiter_is_served(served):
    (served.folder / "inbox").mkdir()
    rows = falling_expert(900, at=600)
    rows.drop(columns="correct").to_csv(served.folder / "inbox/monday.csv", index=False)
    rows.drop(columns="confidence").to_csv(served.folder / "inbox/labels.csv", index=False)
    (served.folder / 'inbox/"odd".csv').write_text("a\n1\n")
    journal = served.environment["OUR_JOURNAL"]
    Arbiter(["steady", "falling"]).save(file := served.folder / "first.json")
    with gateway("--arbiter", file, "--state", journal) as serving:
        for _ in range(50):
            item = serving.post("/choose", answers={"steady": 0.8, "falling": 0.5})["item"]
        serving.post("/feedback", item=item, correct=True)

    (automation,) = re.findall(r"```py\n(.*?)```", (ROOT / "docs/monitor.md").read_text(), re.S)
    with webhook_receiver() as (address, bodies):
        served.run(sys.executable, "-c", automation, WEBHOOK_URL=address)
        output = served.run(sys.executable, released_flow(served), "--settle-seconds", "0")
        assert "2 new files with 900 items" in output
        run = deployed(served, "monitor", journal_env="OUR_JOURNAL", keep_versions=1)
        assert run["state"]["message"].startswith("0 new files and the journal with 50 items")
        query = {"filter": {"event": {"prefix": ["metasense."]}}}
        events = request(served.port, "/api/events/filter", query)["events"]
        eventually(lambda: len(bodies) >= len(events))
    sent = sorted((event["event"], event["payload"]["message"]) for event in events)
    assert sorted((body["event"], body["text"]) for body in bodies) == sent
    (drop,) = [event for event in events if event["event"] == "metasense.expert.accuracy-dropped"]
    assert drop["resource"]["prefect.resource.name"] == "falling"
    assert any('"odd".csv' in body["text"] for body in bodies)

    (logged,) = [run for run in served.runs() if run.info.run_name == "monitor"]
    curve = served.mlflow().get_metric_history(logged.info.run_id, "meta_d/steady")
    assert sorted(point.step for point in curve) == list(range(50, 901, 50))
    lower, estimate, upper = (
        logged.data.metrics[f"estimated_accuracy{end}/steady"] for end in ("_lower", "", "_upper")
    )
    assert 0.65 < lower < estimate < upper < 0.95
    (table,) = [a["data"] for a in of_run(served, "artifacts", run) if a["key"] == "estimates"]
    assert [row["lower"] for row in json.loads(table) if row["expert"] == "steady"] == [
        round(lower, 3)
    ]
    versions = served.mlflow().search_model_versions("name = 'metasense-arbiter-monitor'")
    assert [int(version.version) for version in versions] == [2]
    logs = request(
        served.port, "/api/logs/filter", {"logs": {"flow_run_id": {"any_": [run["id"]]}}}
    )
    assert "Counted the journal" in str(logs)
    assert journal not in str([run, logs, events, logged.data.tags])

    answers = {"steady": 0.7, "falling": 0.8}
    (reply,) = served_reply(served, "metasense-arbiter-monitor", [answers])
    decision = Arbiter.load(served.folder / "monitor/arbiter.json").choose(answers)
    assert (reply["expert"], reply["p_correct"]) == (decision.expert, decision.p_correct)


def test_the_pipelines_models_answer_through_mlflow(tiny):
    row = {"own": 0.9, "own.prediction": "red", "vit": 0.4, "vit.prediction": "blue"}
    (reply,) = served_reply(tiny, "metasense-arbiter-tints", [row])
    arbiter = Arbiter.load(tiny.folder / "data/replay/tints/arbiter.json")
    decision = arbiter.choose({"own": Answer(0.9, "red"), "vit": Answer(0.4, "blue")})
    assert reply == {"expert": "own", "prediction": "red", "p_correct": decision.p_correct}

    asked = {"question": "What is 2 + 3?", "choices": ["5", "6"], "context": "Count. " * 400}
    (reply,) = served_reply(tiny, "metasense-llm-ours", [asked])
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tiny.folder)
        direct = Assistant("data/adapters/ours", precision="auto").ask(**asked)
    assert reply == {
        "answer": direct.answer,
        "confidence": pytest.approx(direct.confidence, abs=1e-4),
        "flags": " ".join(direct.flags),
    }
    assert "input_cut" in direct.flags


def test_a_sweep_makes_an_experiment_and_a_run_for_each_point(served):
    served.run("dvc", "repro")
    served.commit()
    refused = deployed(served, "sweep", grid={"calibration.bins": [5, 0]})
    assert "calibration.bins: must be greater" in refused["state"]["message"]
    run = deployed(
        served, "sweep", grid={"calibration.bins": [5, 10], "replay.linucb.alpha": [2.0]}
    )
    assert run["state_name"] == "Completed"
    found = [r for r in served.runs() if r.data.tags.get("prefect.flow_run_id") == run["id"]]
    assert [(r.info.status, r.data.params["calibration.bins"]) for r in found] == [
        ("FINISHED", "5"),
        ("FINISHED", "10"),
    ]
    listed = served.run("dvc", "exp", "list")
    assert all(r.info.run_name in listed for r in found)


def test_dask_gives_the_local_results_though_a_worker_is_killed(served, tiny, tmp_path):
    project = tiny.copy(tmp_path / "shared", results=False)
    project.environment["PREFECT_API_URL"] = served.environment["PREFECT_API_URL"]
    address, local = (
        f"tcp://127.0.0.1:{free_port()}",
        ["--no-dashboard", "--dashboard-address", "127.0.0.1:0"],
    )
    worker = [
        "dask",
        "worker",
        address,
        "--host",
        "127.0.0.1",
        "--nthreads",
        "1",
        "--no-nanny",
        *local,
    ]
    flow = [sys.executable, "flows/reproduce.py", "--scheduler", address]
    with (
        project.started("dask", "scheduler", "--host", address, *local),
        project.started(*worker) as first,
        project.started(*worker) as second,
        (tmp_path / "log").open("w") as log,
        project.started(*flow, output=log) as running,
    ):

        def in_a_shard():
            for process in (first, second):
                with suppress(psutil.Error):
                    family = psutil.Process(process.pid).children(recursive=True)
                    if any("--shard" in child.cmdline() for child in family):
                        return process, family

        doomed, family = eventually(in_a_shard, pause=0.1)
        doomed.kill()
        assert running.wait(900) == 0, (tmp_path / "log").read_text()[-3000:]
    assert not alive(family)
    assert project.output_hashes() == tiny.output_hashes()
    (parent,) = project.runs()
    run = {"id": parent.data.tags["prefect.flow_run_id"]}
    shards = [task for task in of_run(served, "task_runs", run) if "shard" in task["name"]]
    assert [task["state_name"] for task in shards] == ["Completed"] * len(shards) != []
    wanted = {"logs": {"flow_run_id": {"any_": [run["id"]]}, "text": {"query": "Resuming"}}}
    assert request(served.port, "/api/logs/filter", wanted)


def test_all_listens_on_loopback_and_ctrl_c_leaves_no_process(served):
    family = psutil.Process(served.server.pid).children(recursive=True)
    listening = {c.laddr for p in family for c in p.net_connections() if c.status == "LISTEN"}
    assert listening == {("127.0.0.1", served.port), ("127.0.0.1", served.mlflow_port)}
    assert all(f"http://127.0.0.1:{port}" in served.banner for _, port in listening)
    served.server.send_signal(signal.SIGINT)
    assert served.server.wait(120) == 0
    assert not alive(family)
