"""The finished pieces of a long job, kept so that it resumes, or so that others can do some."""

import logging
from collections.abc import Callable
from pathlib import Path

from metasense.files import write_bytes

log = logging.getLogger(__name__)


class Progress:
    """`folder` must be this very job's, with the same inputs. Without one, nothing is kept."""

    def __init__(self, folder: Path | None = None, *, announced: bool = True) -> None:
        self._folder = folder
        if announced and folder and (done := len(list(folder.rglob("[0-9]*")))):
            log.info("Resuming, with %d pieces done.", done)

    def within(self, name: str) -> "Progress":
        return Progress(self._folder and self._folder / name, announced=False)

    def piece(self, number: int, compute: Callable[[], bytes]) -> bytes:
        if self._folder is None:
            return compute()
        if not (path := self._folder / str(number)).exists():
            write_bytes(path, content := compute())
            return content
        return path.read_bytes()


UNKEPT = Progress()
