"""The commands and the program of docs/gateway.md, as they stand there but for the ports."""

import re
import runpy
import shlex
import subprocess
import sys
import threading
from contextlib import ExitStack

import pytest

from metasense.cli import main
from metasense.selection import replay_trials

from gateways import gateway
from import_graph import ROOT

MANUAL = (ROOT / "docs/gateway.md").read_text(encoding="utf-8")
EXAMPLE, REFERENCE = MANUAL.split("\n## Routes\n")


class Terminal(ExitStack):
    """Its servers run until it is left."""

    def __init__(self, capsys):
        super().__init__()
        self._capsys, self._ports = capsys, {}

    def follow(self, page):
        for language, block in re.findall(r"```(console|py)\n(.*?)```", page, re.DOTALL):
            if language == "py":
                exec(self._with_real_ports(block), {})
                continue
            for step in block.replace("\\\n", "").split("$ ")[1:]:
                command, *shown = step.splitlines()
                self._run(shlex.split(self._with_real_ports(command)))
                printed = " ".join("".join(self._capsys.readouterr()).split())
                for line in shown:
                    assert self._with_real_ports(line.strip(" …")) in printed

    def _with_real_ports(self, text):
        return re.sub(r":(8080|8400)\b", lambda port: f":{self._ports[port[1]]}", text)

    def _run(self, words):
        program, *rest = (word for word in words if word not in ("&", "--port", "8400"))
        if rest[0].endswith("simulated_endpoint.py"):
            script = runpy.run_path(rest[0])
            server = self.enter_context(script["Server"](("127.0.0.1", 0), script["Handler"]))
            threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
            self.callback(server.shutdown)
            self._ports["8080"] = server.server_port
        elif rest[0] == "gateway":
            self.served = self.enter_context(gateway(*rest[1:]))
            self._ports["8400"] = self.served.port
        elif program == "curl":
            address, _, body = rest
            assert self.served.request("POST", "/" + address.partition("/")[2], body)[0] == 200
        elif program == "python":
            subprocess.run([sys.executable, *rest], check=True)
        else:
            assert main([*rest, "--cache=replies"] if rest[0] == "collect" else rest) == 0


@pytest.mark.slow
def test_from_prompts_to_an_alert(capsys):
    with Terminal(capsys) as terminal:
        terminal.follow(EXAMPLE)
        assert terminal.served.status() == {"decisions": 301, "feedback": 200, "pending": 101}
    for command in ("report", "replay"):
        assert main([command, "served.csv"]) == 0


def test_choosing_by_hand_and_retiring_an_expert(capsys):
    replay_trials("examples/answers.csv", max_error=0.05, save="arbiter.json")
    with Terminal(capsys) as terminal:
        terminal.follow(REFERENCE)
        assert terminal.served.status() == {"decisions": 1, "feedback": 1, "pending": 0}
        decision = terminal.served.post("/choose", answers={"small": 0.99, "large": 0.2})
        assert decision["expert"] == "large"
