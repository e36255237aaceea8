"""Real gateways for tests: in a thread, which starts quickly, or in a process, to be killed."""

import http.client
import json
import re
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from unittest import mock

import uvicorn

from metasense.cli import main


class Gateway:
    def __init__(self, port, process=None):
        self.port, self.process = port, process
        self.url = f"http://127.0.0.1:{port}"

    def request(self, method, path, body=None, headers=()):
        """The status and the text."""
        content = json.dumps(body) if isinstance(body, dict) else body
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)
        try:
            connection.request(method, path, content, dict(headers))
            response = connection.getresponse()
            return response.status, response.read().decode()
        finally:
            connection.close()

    def post(self, path, *, expect=200, **body):
        status, text = self.request("POST", path, body)
        assert status == expect, text
        return json.loads(text)

    def error(self, path, status, **body):
        return self.post(path, expect=status, **body)["error"]["message"]

    def status(self):
        return json.loads(self.request("GET", "/status")[1])


@contextmanager
def gateway(*flags):
    started, real_run = [], uvicorn.Server.run

    def run(server, sockets):
        started.append((server, sockets[0].getsockname()[1]))
        real_run(server, sockets)

    thread = threading.Thread(target=main, args=[["gateway", "--port=0", *map(str, flags)]])
    with mock.patch.object(uvicorn.Server, "run", run):
        thread.start()
        while not (started and started[0][0].started):
            assert thread.is_alive(), "the gateway did not start"
            time.sleep(0.005)
    server, port = started[0]
    try:
        yield Gateway(port)
    finally:
        server.should_exit = True
        thread.join()


def start_process(*flags):
    command = "import sys; from metasense.cli import main; sys.exit(main())"
    return subprocess.Popen(
        [sys.executable, "-c", command, "gateway", "--port=0", *map(str, flags)],
        stderr=subprocess.PIPE,
        text=True,
    )


@contextmanager
def serving(process):
    """It is killed at the end, with no chance to tidy up."""
    with process:
        try:
            line = process.stderr.readline()
            port = re.search(r"127\.0\.0\.1:(\d+), with", line)
            assert port, line
            yield Gateway(int(port[1]), process)
        finally:
            process.kill()
