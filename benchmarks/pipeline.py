"""The quick profile under `dvc repro`, and as a flow on a running server. Needs an idle machine."""

import os
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from ruamel.yaml import YAML

PORTS = ["--prefect-port", "4277", "--mlflow-port", "5077"]
os.environ["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
os.environ["PREFECT_API_URL"] = f"http://127.0.0.1:{PORTS[1]}/api"


def seconds(folder, *command):
    started = time.perf_counter()
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return time.perf_counter() - started


def repeated(folder, *command):
    times = [seconds(folder, *command) for _ in range(7)]
    return f"{statistics.median(times):.2f} s ({min(times):.2f} to {max(times):.2f})"


def new_project(root, name, threads=None):
    seconds(root, "metasense", "init", name)
    if threads:
        params = YAML().load(root / name / "params.yaml")
        params["hardware"]["threads"] = threads
        YAML().dump(params, root / name / "params.yaml")
    return root / name


def outputs(folder):
    stages = YAML(typ="safe").load(folder / "dvc.lock")["stages"].values()
    return {(out["path"], out["md5"]) for stage in stages for out in stage["outs"]}


def main(root):
    plain = new_project(root, "plain")
    print(f"dvc repro: {(baseline := seconds(plain, 'dvc', 'repro')):.0f} s", flush=True)
    print("With nothing to do:", repeated(plain, "dvc", "repro"))
    print("metasense --help:", repeated(plain, "metasense", "--help"), flush=True)
    with subprocess.Popen(
        ["metasense", "serve", *PORTS], cwd=plain, stdout=subprocess.PIPE
    ) as server:
        try:
            next(line for line in server.stdout if b"Ctrl-C" in line)
            for threads in (None, 1):
                project = new_project(root, f"flow-{threads}", threads)
                ratio = seconds(project, sys.executable, "flows/reproduce.py") / baseline
                differing = sorted(path for path, _ in outputs(project) - outputs(plain))
                print(
                    f"The flow, threads {threads}: {ratio:.2f} times. Other bytes:",
                    differing,
                    flush=True,
                )
        finally:
            server.send_signal(signal.SIGINT)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
