"""A server on this machine that speaks OpenAI's chat API, with replies and faults to order.

    with chat_server(lambda request: completion("B", probability=0.8)) as server:
        ...  # ask server.url; server.requests then has the JSON of each request

A responder gives a reply's text, a `completion(...)`, a `stream(...)` or a `failure(...)`.
"""

import json
import math
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple


class Response(NamedTuple):
    status: int
    body: object
    headers: tuple = ()


def completion(text, *, probability=None, tokens=None, finish_reason="stop", usage=(100, 10)):
    """`tokens` are pairs of a text and its probability. `probability` is that of the first word."""
    if probability is not None:
        first, *rest = re.findall(r"\s*\w+|\s*\W", text)
        tokens = [(first, probability), *((word, 0.5) for word in rest)]
    choice = {"message": {"role": "assistant", "content": text}, "finish_reason": finish_reason}
    if tokens:
        entries = [{"token": token, "logprob": math.log(p)} for token, p in tokens]
        choice["logprobs"] = {"content": entries}
    body = {"object": "chat.completion", "choices": [choice]}
    if usage:
        body["usage"] = {"prompt_tokens": usage[0], "completion_tokens": usage[1]}
    return Response(200, body)


def stream(tokens, finish_reason="stop"):
    """Sends a chunk for each pair of a text and its probability, as `tokens` gives them."""

    def chunks():
        for token, p in tokens:
            logprobs = {"content": [{"token": token, "logprob": math.log(p)}]}
            yield {"choices": [{"index": 0, "delta": {"content": token}, "logprobs": logprobs}]}
        if finish_reason:
            yield {"choices": [{"index": 0, "delta": {}, "finish_reason": finish_reason}]}
            yield {"choices": [], "usage": {"prompt_tokens": 100, "completion_tokens": 10}}

    return Response(200, chunks())


def failure(status, message="It failed.", **error):
    """It asks for a retry at once, so that tests do not wait."""
    return Response(status, {"error": {"message": message, **error}}, (("Retry-After", "0"),))


def prompt_of(request):
    return request["messages"][-1]["content"]


def key_of(choice, request):
    """The letter or number under which the request lists this choice."""
    return re.search(rf"^(\w+)\. {re.escape(choice)}$", prompt_of(request), re.MULTILINE)[1]


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        server = self.server
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        server.requests.append(request)
        server.paths.append(self.path)
        server.headers.append(self.headers)
        given = self.headers["Authorization"]
        if server.key and given != f"Bearer {server.key}":
            self._send(failure(401, f"Wrong key: {given}", code="invalid_api_key"))
        elif not self.path.endswith("/v1/chat/completions"):
            self._send(failure(404))
        else:
            self._send(server.respond(request))

    def do_CONNECT(self):
        """As a proxy for HTTPS, it notes the host and opens no tunnel."""
        self.server.paths.append(self.path)
        self._send(failure(502))

    def _send(self, response):
        status, body, headers = completion(response) if isinstance(response, str) else response
        if isinstance(body, Iterator):
            return self._send_events(body)
        content = body if isinstance(body, bytes) else json.dumps(body).encode()
        with suppress(ConnectionError):  # the client may have timed out
            self.send_response(status)
            for name, value in (("Content-Type", "application/json"), *headers):
                self.send_header(name, value)
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            self.wfile.write(content)

    def _send_events(self, chunks):
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        for chunk in chunks:
            self.wfile.write(f"data: {json.dumps(chunk)}\n\n".encode())

    def log_message(self, *_):
        pass


class _Server(ThreadingHTTPServer):
    request_queue_size = 128


@contextmanager
def chat_server(respond=lambda request: completion("A", probability=0.8), key=None):
    """`respond` and `key` are attributes of the server, and may be changed while it runs."""
    with _Server(("127.0.0.1", 0), _Handler) as server:
        server.respond, server.key = respond, key
        server.requests, server.paths, server.headers = [], [], []
        server.url = f"http://127.0.0.1:{server.server_port}/v1"
        threading.Thread(target=server.serve_forever, args=[0.005], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
