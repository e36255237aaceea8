import os
import shutil
import subprocess
import tempfile
import uuid
from pathlib import Path

import psycopg
import pytest

from import_graph import ROOT

PASSWORD = "the-databases-password"


@pytest.fixture(autouse=True)
def _beside_the_examples(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("METASENSE_GATEWAY_TOKEN", raising=False)


class PostgreSQL:
    """A server of our own, which listens on a socket in its folder alone."""

    def __init__(self, programs, folder):
        self._programs, self._folder = programs, folder
        # PostgreSQL refuses to run as root.
        self._user = "nobody" if os.getuid() == 0 else None
        (folder / "password").write_text(PASSWORD)
        if self._user:
            shutil.chown(folder, self._user)
        flags = ("--username=ours", "--auth=scram-sha-256", "--pwfile=password", "--no-sync")
        self._run("initdb", "--pgdata=data", *flags)

    def start(self):
        options = f"-c listen_addresses= -k {self._folder}"
        self._run("pg_ctl", "start", "--pgdata=data", "--log=log", "--wait", "-o", options)

    def crash(self):
        self._run("pg_ctl", "stop", "--pgdata=data", "--mode=immediate", "--wait")

    def new_database(self):
        name = f"d{uuid.uuid4().hex}"
        with psycopg.connect(self._url("postgres"), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return self._url(name)

    def _url(self, name):
        return f"postgresql://ours:{PASSWORD}@/{name}?host={self._folder}"

    def _run(self, program, *words):
        command = [self._programs / program, *words]
        subprocess.run(command, cwd=self._folder, user=self._user, check=True, capture_output=True)


@pytest.fixture(scope="session")
def postgresql():
    found = [shutil.which("initdb"), *Path("/usr/lib/postgresql").glob("*/bin/initdb")]
    if not (initdb := next(filter(None, found), None)) or not hasattr(os, "getuid"):
        pytest.skip("needs PostgreSQL's server, on Linux or macOS")
    with tempfile.TemporaryDirectory() as folder:
        server = PostgreSQL(Path(initdb).parent, Path(folder))
        server.start()
        yield server
        server.crash()
