"""The journal: one ordered list of events, in SQLite or PostgreSQL.

docs/gateway.md describes the stored format. state.py says what each event does.
"""

import json
import re
import secrets
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal, NamedTuple

import sqlalchemy as sql
from sqlalchemy.exc import ArgumentError, SQLAlchemyError

from metasense.errors import MetasenseError, TransientError, first_line
from metasense.selection.answers import Key

FORMAT_VERSION = 1
FILE_NAME = "journal.db"
Kind = Literal["arbiter", "decision", "feedback", "unanswered"]
_WAIT_SECONDS = 10
_PAGE = 2000  # events read at a time
_PROBE_BYTES = 65_536
_SETUP_LOCK = 0x6D657461  # any number that all replicas agree on

_TABLES = sql.MetaData()
# Its one row is also the lock that puts all replicas' events in one order.
_HEAD = sql.Table(
    "metasense_head",
    _TABLES,
    sql.Column("format", sql.Integer, nullable=False),
    sql.Column("identity", sql.Text, nullable=False),
    sql.Column("writes", sql.BigInteger, nullable=False),
)
_POSITION = sql.BigInteger().with_variant(sql.Integer, "sqlite")
_EVENTS = sql.Table(
    "metasense_events",
    _TABLES,
    sql.Column("position", _POSITION, primary_key=True, autoincrement=False),
    sql.Column("kind", sql.Text, nullable=False),
    sql.Column("item", sql.Text),
    sql.Column("body", sql.Text, nullable=False),
    sql.UniqueConstraint("item", "kind"),
)
_SNAPSHOTS = sql.Table(
    "metasense_snapshots",
    _TABLES,
    sql.Column("position", _POSITION, primary_key=True, autoincrement=False),
    sql.Column("body", sql.Text, nullable=False),
)
# The statements that every request runs are built once.
_LOCK = _HEAD.update().values(writes=_HEAD.c.writes + 1)
_APPEND = _EVENTS.insert()
_EVENT = sql.select(_EVENTS.c.position, _EVENTS.c.kind, _EVENTS.c.body)
_OF_ITEM = _EVENT.where(_EVENTS.c.item == sql.bindparam("item"))
_AFTER = (
    _EVENT.where(_EVENTS.c.position > sql.bindparam("after"))
    .order_by(_EVENTS.c.position)
    .limit(_PAGE)
)


class JournalError(TransientError):
    """The database is full, locked, damaged or out of reach."""


class Event(NamedTuple):
    position: int  # from 1, without gaps
    kind: Kind
    body: dict[str, Any]


class Journal:
    """One connection, for one thread at a time. Its methods belong in `reading` or `writing`.

    Args:
        state: A folder, or a PostgreSQL URL.
        create: Whether to start a journal where there is none.

    Attributes:
        title: Names it in messages, without a password.
        identity: Tells it from every other journal.
    """

    def __init__(self, state: str, *, create: bool = False) -> None:
        self.title, self._engine = _engine_of(state, create)
        self._connection: sql.Connection | None = None
        try:
            with self.reading():
                self.identity = self._prepare(create)
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        if self._connection is not None:
            self._connection.close()
        self._engine.dispose()

    @contextmanager
    def reading(self) -> Iterator[None]:
        """A transaction that waits for no other."""
        try:
            if self._connection is None:
                self._connection = self._engine.connect()
            with self._connection.begin():
                yield
        except SQLAlchemyError as error:
            # On a full disk, SQLite's connection can still read, and a new one could not open.
            if self._connection is not None and self._engine.name != "sqlite":
                self._connection.invalidate()
                self._connection = None
            # The driver's own error, which quotes neither our statement nor the URL.
            cause = first_line(getattr(error, "orig", None) or error)
            raise JournalError(f"The journal in {self.title} failed: {cause}.") from None

    @contextmanager
    def writing(self) -> Iterator[None]:
        """A transaction that no other replica writes beside. It is on the disk once it ends."""
        with self.reading():
            self._run(_LOCK)
            yield

    def append(self, event: Event, item: Key | None = None) -> None:
        row = {"position": event.position, "kind": event.kind, "body": _as_text(event.body)}
        self._run(_APPEND, row | {"item": None if item is None else _item_text(item)})

    def events(self, after: int) -> Iterator[Event]:
        """In order, from the one that follows this position."""
        while True:
            rows = self._run(_AFTER, {"after": after}).all()
            yield from map(self._event_of, rows)
            if len(rows) < _PAGE:
                return
            after = rows[-1].position

    def of_item(self, item: Key) -> dict[Kind, Event]:
        """Its decision and its feedback, as far as they exist."""
        rows = self._run(_OF_ITEM, {"item": _item_text(item)}).all()
        return {row.kind: self._event_of(row) for row in rows}

    def snapshot(self) -> dict[str, Any] | None:
        """The latest."""
        latest = sql.select(_SNAPSHOTS).order_by(_SNAPSHOTS.c.position.desc()).limit(1)
        row = self._run(latest).first()
        return None if row is None else self._parsed(row, "snapshot")

    def replace_snapshot(self, position: int, body: dict[str, Any]) -> None:
        self._run(_SNAPSHOTS.delete().where(_SNAPSHOTS.c.position <= position))
        self._run(_SNAPSHOTS.insert(), {"position": position, "body": _as_text(body)})

    def probe(self) -> None:
        """Write more than a decision takes. It stands as a snapshot older than any real one."""
        self.replace_snapshot(0, {"filler": secrets.token_hex(_PROBE_BYTES // 2)})

    def _run(self, statement: sql.Executable, values: Any = None) -> sql.CursorResult[Any]:
        assert self._connection is not None
        return self._connection.execute(statement, values)

    def _event_of(self, row: sql.Row[Any]) -> Event:
        return Event(row.position, row.kind, self._parsed(row, "event"))

    def _parsed(self, row: sql.Row[Any], what: str) -> dict[str, Any]:
        try:
            return json.loads(row.body)
        except ValueError:
            raise MetasenseError(
                f"The journal in {self.title} is damaged: {what} {row.position} is not whole JSON."
            ) from None

    def _prepare(self, create: bool) -> str:
        """Check the format, and give the identity."""
        assert self._connection is not None
        if create:
            # Replicas may start at the same moment.
            if self._engine.name == "sqlite":
                self._run(sql.text("BEGIN IMMEDIATE"))
            else:
                self._run(sql.select(sql.func.pg_advisory_xact_lock(_SETUP_LOCK)))
        if not sql.inspect(self._connection).has_table(_HEAD.name):
            if not create:
                raise _no_journal(self.title)
            _TABLES.create_all(self._connection)
            head = {"format": FORMAT_VERSION, "identity": uuid.uuid4().hex, "writes": 0}
            self._run(_HEAD.insert(), head)
        row = self._run(sql.select(_HEAD)).one()
        if row.format > FORMAT_VERSION:
            raise MetasenseError(
                f"{self.title} has journal format {row.format}, so upgrade metasense."
            )
        return row.identity


def _engine_of(state: str, create: bool) -> tuple[str, sql.Engine]:
    """What to call the journal, and its database."""
    if "://" in state:
        return _postgresql(state)
    if re.search(r"\b(host|dbname|password)=|:.*@", state):
        raise MetasenseError("Give the database as a URL, such as postgresql://user@host/name.")
    file = Path(state) if Path(state).name == FILE_NAME else Path(state, FILE_NAME)
    if file.parent.is_file():
        raise MetasenseError(f"{state} is a file. The state is a folder or a PostgreSQL URL.")
    if create:
        file.parent.mkdir(parents=True, exist_ok=True)
    elif not file.is_file():
        raise _no_journal(state)
    engine = sql.create_engine(
        sql.URL.create("sqlite", database=str(file.resolve())),
        connect_args={"timeout": _WAIT_SECONDS},
        hide_parameters=True,
    )

    @sql.event.listens_for(engine, "connect")
    def make_durable(connection: Any, _: object) -> None:
        if create:
            connection.execute("PRAGMA journal_mode = WAL")  # readers then block no writer
        connection.execute("PRAGMA synchronous = FULL")

    return state, engine


def _postgresql(state: str) -> tuple[str, sql.Engine]:
    try:
        url = sql.make_url(state)
    except (ArgumentError, ValueError):
        url = None
    # After an unescaped @, the rest of a password would pass for the host, and reach messages.
    if not url or url.get_backend_name() not in ("postgres", "postgresql") or state.count("@") > 1:
        raise MetasenseError(
            "The state must be a folder, or a URL such as postgresql://user@host/name. "
            "Write an @ in a password as %40, or put the password in PGPASSWORD."
        )
    milliseconds = 1000 * _WAIT_SECONDS
    engine = sql.create_engine(
        url.set(drivername="postgresql+psycopg"),
        connect_args={"connect_timeout": _WAIT_SECONDS, "tcp_user_timeout": milliseconds},
        # Each statement must see what the last holder of the lock wrote.
        isolation_level="READ COMMITTED",
        hide_parameters=True,
    )

    @sql.event.listens_for(engine, "connect")
    def limit_waits(connection: Any, _: object) -> None:
        # A replica that freezes with the lock loses it, before the others give up.
        connection.execute(f"SET idle_in_transaction_session_timeout = {milliseconds}")
        connection.execute(f"SET lock_timeout = {2 * milliseconds}")
        connection.commit()

    return url.set(query={}).render_as_string(hide_password=True), engine


def _no_journal(title: str) -> MetasenseError:
    return MetasenseError(f"There is no journal in {title}. `metasense gateway` starts one.")


def _as_text(body: dict[str, Any]) -> str:
    return json.dumps(body, allow_nan=False, separators=(",", ":"))


def _item_text(item: Key) -> str:
    """Item 7 is item "7". As JSON it is ASCII, so every database can hold it."""
    return json.dumps(str(item))
