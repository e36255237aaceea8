"""A server on this machine that stands for the Hugging Face Hub and for torchvision's host."""

import hashlib
import json
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

COMMIT = "c0ffee" * 6 + "0123"


class Publisher(ThreadingHTTPServer):
    """Serves `root`. The folder `root/owner/name` is the Hub's repository `owner/name`."""

    def __init__(self, root):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.root = root
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.downloads = []  # the name of each file that was sent
        self.spoil = lambda name, content: content  # what happens to a file on its way

    def repository(self, name):
        (self.root / name).mkdir(parents=True)
        return self.root / name


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        path = unquote(urlsplit(self.path).path).strip("/")
        if path.startswith("api/models/"):
            self._describe(*path.removeprefix("api/models/").split("/"))
            return
        file = self.server.root / path.replace(f"/resolve/{COMMIT}", "")
        if not file.is_file():
            self._send(b"", status=404)
            return
        content = file.read_bytes()
        headers = {"ETag": hashlib.sha256(content).hexdigest(), "X-Repo-Commit": COMMIT}
        if self.command == "GET":
            self.server.downloads.append(file.name)
        self._send(self.server.spoil(file.name, content), headers)

    def do_HEAD(self):
        self.do_GET()

    def log_message(self, *_):
        pass

    def _describe(self, owner, name, *rest):
        folder = self.server.root / owner / name
        if not folder.is_dir():
            self._send(b"", {"X-Error-Code": "RepoNotFound"}, status=404)
        elif "tree" in rest:
            files = [
                {"type": "file", "path": file.name, "size": file.stat().st_size, "oid": "0" * 40}
                for file in folder.iterdir()
            ]
            self._send(json.dumps(files).encode())
        else:
            self._send(json.dumps({"id": f"{owner}/{name}", "sha": COMMIT}).encode())

    def _send(self, content, headers=None, status=200):
        self.send_response(status)
        for name, value in {"Content-Length": len(content), **(headers or {})}.items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(content)
