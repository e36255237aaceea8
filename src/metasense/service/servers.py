"""Run Prefect's server, a worker and MLflow's UI for one project, until told to stop."""

import http.client
import signal
import socket
import subprocess
import time
from contextlib import ExitStack, closing
from pathlib import Path

from ruamel.yaml import YAML, YAMLError

from metasense.errors import MetasenseError, first_line
from metasense.service.processes import python_module, tethered
from metasense.tracking import store

_HOST, _HOME = "127.0.0.1", ".prefect"
_POOL = "metasense"
_MOST_SECONDS_TO_START = 300


def serve(prefect_port: int, mlflow_port: int) -> None:
    project, remote = Path.cwd(), store.remote_address()
    deployments = _deployment_names(Path("prefect.yaml"))
    _check_free(
        {"--prefect-port": prefect_port} | ({} if remote else {"--mlflow-port": mlflow_port})
    )
    for stop in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(stop, signal.default_int_handler)
    api = f"http://{_HOST}:{prefect_port}/api"
    print(f"Starting. The logs are in {_HOME}/logs.", flush=True)
    with _Servers(project, api) as servers:
        address = ["--host", _HOST, "--port", str(prefect_port)]
        servers.start("prefect", python_module("prefect", "server", "start", *address))
        page = remote or store.runs_page(mlflow_port, store.connect()[1])
        if not remote:
            servers.start("mlflow", *store.server_command(mlflow_port))
        servers.wait_for(prefect_port, "/api/health")
        pool = ["--pool", _POOL, "--type", "process", "--install-policy", "never"]
        servers.start("worker", python_module("prefect", "worker", "start", *pool))
        servers.wait_for(prefect_port, f"/api/work_pools/{_POOL}")
        servers.run("deploy", python_module("prefect", "--no-prompt", "deploy", "--all"))
        if not remote:
            servers.wait_for(mlflow_port, "/health")
        print(
            f"Prefect: http://{_HOST}:{prefect_port}\n"
            f"MLflow:  {page}\n"
            f"Deployments: {', '.join(deployments)}\n"
            f"For Prefect's own commands: export PREFECT_API_URL={api}\n"
            "Ctrl-C stops everything.",
            flush=True,
        )
        while True:
            servers.check()
            time.sleep(1)


class _Servers(ExitStack):
    """They stop in reverse, so the worker can still tell the server of the runs that it ends."""

    def __init__(self, project: Path, api: str) -> None:
        super().__init__()
        self._project, self._logs = project, project / _HOME / "logs"
        self._logs.mkdir(parents=True, exist_ok=True)
        self._running: dict[str, subprocess.Popen[str]] = {}
        self._variables = {
            "PREFECT_HOME": str(project / _HOME),
            "PREFECT_API_URL": api,
            "PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT": "false",
            "PREFECT_SERVER_DATABASE_TIMEOUT": "60",
        }

    def start(self, name: str, command: list[str], variables: dict[str, str] | None = None) -> None:
        log = self.enter_context((self._logs / f"{name}.log").open("wb"))
        process = tethered(command, self._project, self._variables | (variables or {}), log)
        self._running[name] = self.enter_context(process)

    def run(self, name: str, command: list[str]) -> None:
        self.start(name, command)
        if self._running.pop(name).wait():
            raise self._stopped(name)

    def wait_for(self, port: int, path: str) -> None:
        deadline = time.monotonic() + _MOST_SECONDS_TO_START
        while not _answers(port, path):
            self.check()
            if time.monotonic() > deadline:
                raise MetasenseError(f"Port {port} does not answer. See the logs in {self._logs}.")
            time.sleep(0.3)

    def check(self) -> None:
        for name, process in self._running.items():
            if process.poll() is not None:
                raise self._stopped(name)

    def _stopped(self, name: str) -> MetasenseError:
        log = self._logs / f"{name}.log"
        last = log.read_text(encoding="utf-8", errors="replace").strip().splitlines()[-3:]
        return MetasenseError("\n".join([f"{name} stopped. {log} ends with:", *last]))


def _deployment_names(file: Path) -> list[str]:
    if not file.is_file():
        raise MetasenseError(f"There is no {file} here. `metasense init DIR` starts a project.")
    try:
        return [entry["name"] for entry in YAML(typ="safe").load(file)["deployments"]]
    except YAMLError as error:
        raise MetasenseError(
            f"{file} is not valid YAML: {' '.join(str(error).split())}."
        ) from error
    except (KeyError, TypeError) as error:
        raise MetasenseError(f"{file} needs a list of deployments, each with a name.") from error


def _check_free(ports: dict[str, int]) -> None:
    with ExitStack() as held:
        for flag, port in ports.items():
            try:
                held.enter_context(socket.create_server((_HOST, port)))
            except (OSError, OverflowError) as error:
                cause = getattr(error, "strerror", "").partition(" (")[0] or first_line(error)
                raise MetasenseError(
                    f"Port {port}: {cause}. Choose another with {flag}."
                ) from error


def _answers(port: int, path: str) -> bool:
    try:
        with closing(http.client.HTTPConnection(_HOST, port, timeout=10)) as connection:
            connection.request("GET", path)
            return connection.getresponse().status == http.client.OK
    except (OSError, http.client.HTTPException):
        return False
