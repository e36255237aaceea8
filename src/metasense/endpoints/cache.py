"""Replies on disk, a file for each request, so that none is paid for twice."""

import hashlib
import json
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

from metasense.endpoints.reply import Reply, Token
from metasense.errors import MetasenseError
from metasense.files import write_text

# Format 1 is the reply's text alone, as a JSON string.
FORMAT_VERSION = 2
_locks: WeakValueDictionary[Path, threading.Semaphore] = WeakValueDictionary()
_locks_guard = threading.Lock()


def cache_file(folder: Path, address: str, body: Mapping[str, Any], sample: int) -> Path:
    """Samples of one request each have a file. The name must stay as it is between releases."""
    request = f"{address} {json.dumps(body)}" + (f" sample {sample}" if sample else "")
    return folder / f"{hashlib.sha256(request.encode()).hexdigest()}.json"


@contextmanager
def locked(file: Path) -> Iterator[None]:
    """Threads with the same request take turns, so that only the first one sends it."""
    with _locks_guard:
        lock = _locks.setdefault(file, threading.Semaphore())
    with lock:
        yield


def read_reply(file: Path) -> Reply | None:
    """None if it is absent or damaged, so that the request is sent again."""
    try:
        stored = json.loads(file.read_bytes())
        if isinstance(stored, str):
            return Reply(stored)
        if stored.pop("format") > FORMAT_VERSION:
            raise MetasenseError(f"A later release wrote {file}. Upgrade metasense.")
        tokens = [
            Token(text.encode(errors="surrogateescape"), logprob)
            for text, logprob in stored.pop("tokens")
        ]
        return Reply(**stored, tokens=tuple(tokens) or None)
    except (FileNotFoundError, AttributeError, LookupError, TypeError, ValueError):
        return None


def write_reply(file: Path, reply: Reply) -> None:
    tokens = [
        (token.utf8.decode(errors="surrogateescape"), token.logprob) for token in reply.tokens or ()
    ]
    write_text(file, json.dumps({"format": FORMAT_VERSION, **asdict(reply), "tokens": tokens}))
