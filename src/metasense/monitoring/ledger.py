"""The monitor's stored form: one SQLite file, where a delivery and its effects commit together."""

import json
import logging
import sqlite3
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from metasense.errors import MetasenseError
from metasense.files import strict_json
from metasense.monitoring.records import ItemRecord
from metasense.monitoring.repeats import fingerprint

# In the state, if a flow passes the messages on. Before format 3, only flows made ledgers.
HAS_FLOW = "has_flow"
# What makes each format from the one before it.
_MIGRATIONS = (
    """
    CREATE TABLE state (name TEXT PRIMARY KEY, value TEXT NOT NULL);
    CREATE TABLE files (name TEXT PRIMARY KEY, stamp TEXT NOT NULL, sha256 TEXT);
    CREATE INDEX counted ON files (sha256);
    CREATE TABLE messages (number INTEGER PRIMARY KEY AUTOINCREMENT, channel TEXT, body TEXT);
    """,
    "",  # the state adds the scale, and trials without a confidence
    f"""
    INSERT INTO state SELECT '{HAS_FLOW}', 'yes' FROM state WHERE name = 'id';
    ALTER TABLE files ADD COLUMN has_ids INTEGER NOT NULL DEFAULT 0;
    CREATE TABLE items (
        row INTEGER PRIMARY KEY, name TEXT, number INTEGER UNIQUE, body TEXT, fingerprint INTEGER
    );
    CREATE INDEX named ON items (name);
    """,
)
FORMAT_VERSION = len(_MIGRATIONS)
_FIRST_WITH_ITEMS = 3
_ITEMS = "SELECT row, name, number, body FROM items"
log = logging.getLogger(__name__)


class Entry(NamedTuple):
    name: str
    stamp: str  # its size and time when it was last looked at
    sha256: str | None  # None unless it had traffic, and that was counted
    has_ids: bool = False  # whether the ledger knows its items, so that it may be read again


class Ledger:
    def __init__(self, folder: Path, database: sqlite3.Connection) -> None:
        self.folder, self._database = folder, database
        with database:
            database.execute("INSERT OR IGNORE INTO state VALUES ('id', ?)", [uuid.uuid4().hex])
        self.identity = str(self.state("id"))

    def state(self, name: str) -> str | None:
        row = self._database.execute("SELECT value FROM state WHERE name = ?", [name]).fetchone()
        return row and row[0]

    def entry(self, name: str) -> Entry | None:
        row = self._database.execute("SELECT * FROM files WHERE name = ?", [name]).fetchone()
        return row and Entry(*row)

    def counted_as(self, sha256: str) -> str | None:
        row = self._database.execute("SELECT name FROM files WHERE sha256 = ?", [sha256]).fetchone()
        return row and row[0]

    def item(self, name: str | None) -> ItemRecord | None:
        """The latest with this id."""
        found = self._items("WHERE name = ? ORDER BY row DESC LIMIT 1", name)
        return found[0] if found else None

    def item_from(self, journal: str | None, name: str | None) -> ItemRecord | None:
        """The latest with this id from this journal, or from files alone."""
        condition = "name = ? AND json_extract(body, '$.journal') IS ?"
        found = self._items(f"WHERE {condition} ORDER BY row DESC LIMIT 1", name, journal)
        return found[0] if found else None

    def item_at(self, number: int) -> ItemRecord:
        return self._items("WHERE number = ?", number)[0]

    def latest(self, count: int) -> list[ItemRecord]:
        """Oldest first."""
        return self._items("WHERE number > 0 ORDER BY number DESC LIMIT ?", count)[::-1]

    def is_reused(self, name: str | None) -> bool:
        """Whether several items have had this id."""
        query = "SELECT 1 FROM items WHERE name = ? LIMIT 1 OFFSET 1"
        return self._database.execute(query, [name]).fetchone() is not None

    def count_waiting_labels(self) -> int:
        """The items that have a label, and no traffic yet."""
        query = "SELECT count(*) FROM items WHERE number IS NULL"
        return int(self._database.execute(query).fetchone()[0])

    def fingerprints(self, count: int) -> tuple[list[int], list[int]]:
        """The latest items' numbers and fingerprints, oldest first."""
        query = "SELECT number, fingerprint FROM items WHERE number > 0 ORDER BY 1 DESC LIMIT ?"
        rows = self._database.execute(query, [count]).fetchall()[::-1]
        return [row[0] for row in rows], [row[1] for row in rows]

    def commit(
        self,
        entry: Entry | None,
        state: Mapping[str, str],
        messages: Sequence[tuple[str, Any]],
        items: Sequence[ItemRecord] = (),
    ) -> None:
        with self._database as database:
            if entry:
                database.execute("INSERT OR REPLACE INTO files VALUES (?, ?, ?, ?)", entry)
            database.executemany("INSERT OR REPLACE INTO state VALUES (?, ?)", state.items())
            database.executemany(
                "INSERT OR REPLACE INTO items VALUES (?, ?, ?, ?, ?)",
                ((r.row, r.name, r.number, r.to_json(), fingerprint(r)) for r in items),
            )
            database.executemany(
                "INSERT INTO messages (channel, body) VALUES (?, ?)",
                [(channel, strict_json(body)) for channel, body in messages],
            )

    def waiting(self, channel: str) -> dict[int, Any]:
        query = "SELECT number, body FROM messages WHERE channel = ? ORDER BY number"
        return {n: json.loads(body) for n, body in self._database.execute(query, [channel])}

    def passed_on(self, number: int) -> None:
        with self._database as database:
            database.execute("DELETE FROM messages WHERE number = ?", [number])

    def drop_messages(self) -> None:
        with self._database as database:
            database.execute("DELETE FROM messages")

    def _items(self, condition: str, *values: object) -> list[ItemRecord]:
        rows = self._database.execute(f"{_ITEMS} {condition}", values)
        return [ItemRecord.from_row(*row) for row in rows]


@contextmanager
def open_ledger(folder: Path) -> Iterator[Ledger]:
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / "monitor.db"
    try:
        with closing(sqlite3.connect(path)) as database:
            (version,) = database.execute("PRAGMA user_version").fetchone()
            if version > FORMAT_VERSION:
                raise MetasenseError(f"{path} has monitor format {version}. Upgrade metasense.")
            if 0 < version < _FIRST_WITH_ITEMS:
                log.warning(
                    "%s is from an earlier release, and has no item ids. An item that it has "
                    "counted will count again if a new file repeats it.",
                    path,
                )
            if version < FORMAT_VERSION:
                steps = "".join(_MIGRATIONS[version:])
                database.executescript(
                    f"BEGIN; {steps} PRAGMA user_version = {FORMAT_VERSION}; COMMIT;"
                )
            yield Ledger(folder, database)
    except sqlite3.Error as error:
        raise MetasenseError(f"{path}: {error}.") from error
