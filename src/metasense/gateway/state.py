"""What a journal's events add up to: the arbiter, the counts, and the day's spending."""

import re
from dataclasses import asdict, dataclass, field
from datetime import UTC, datetime
from typing import Any

from metasense import user_code
from metasense.errors import MetasenseError
from metasense.gateway.journal import Event, Journal, Kind
from metasense.selection.abstention import Abstention
from metasense.selection.answers import Key
from metasense.selection.policies import policy_class
from metasense.selection.policy import Policy
from metasense.selection.replica import Replica


@dataclass(frozen=True)
class OwnClasses:
    """The user's own policy and rule of abstention, which a saved arbiter only names."""

    policy: type[Policy] | None = None
    abstention: type[Abstention] | None = None

    def load(self, text: str | bytes, title: str) -> Replica:
        rule = self.abstention() if self.abstention else None
        try:
            return Replica.restored(text, title, self.policy, rule)
        except MetasenseError as error:
            # Its advice names the keywords of `Arbiter.load`.
            advice = re.sub(r"as (policy|abstention)\.$", r"as --\1 FILE.py:CLASS.", str(error))
            raise MetasenseError(advice) from error


def own_classes(policy: str | None, abstention: str | None) -> OwnClasses:
    """From references such as FILE.py:CLASS."""
    rule = user_code.load(abstention) if abstention else None
    if rule and not (isinstance(rule, type) and issubclass(rule, Abstention)):
        raise MetasenseError(f"{abstention} must be a subclass of metasense.selection.Abstention.")
    return OwnClasses(policy_class(user_code.load(policy)) if policy else None, rule)


@dataclass
class Totals:
    """Of the events up to `position`.

    Attributes:
        pending: The decisions without feedback.
        day: The latest day with any spending, in UTC, and `dollars` what that was.
        arbiter_at: The position at which today's arbiter took over.
        arbiter_files: The SHA-256 of each arbiter's file that has been served, the latest last.
    """

    position: int = 0
    decisions: int = 0
    feedback: int = 0
    pending: int = 0
    day: str = ""
    dollars: float = 0.0
    arbiter_at: int = 0
    arbiter_files: list[str] = field(default_factory=list)

    def dollars_on(self, day: str) -> float:
        return self.dollars if day == self.day else 0.0


class State:
    """Starts from the latest snapshot. Every replica applies the same events in the same order."""

    arbiter: Replica

    def __init__(self, journal: Journal, classes: OwnClasses) -> None:
        self.journal, self._classes = journal, classes
        self.totals = Totals()
        if snapshot := journal.snapshot():
            self.totals = Totals(**snapshot["totals"])
            self.arbiter = self._load(snapshot["arbiter"])
        self.snapshot_at = self.totals.position
        self.catch_up()

    def catch_up(self) -> None:
        """Apply what other replicas have written."""
        for event in self.journal.events(after=self.totals.position):
            if self._is_for_this_arbiter(event):
                self.arbiter.repeat(event.body["entry"])
            is_feedback = event.kind == "feedback"
            decided = self.journal.of_item(event.body["item"]) if is_feedback else {}
            self._apply(event, decided.get("decision"))

    def record(
        self,
        kind: Kind,
        body: dict[str, Any],
        item: Key | None = None,
        decision: Event | None = None,
    ) -> None:
        """Write an event, and apply it. The arbiter has already made a decision that is recorded.

        Feedback comes with the `decision` that it is on, unless that is older than the journal.
        """
        event = Event(self.totals.position + 1, kind, {"time": now(), **body})
        self.journal.append(event, item)
        self._apply(event, decision)

    def save_snapshot(self) -> None:
        body = {"totals": asdict(self.totals), "arbiter": self.arbiter.to_json()}
        self.journal.replace_snapshot(self.totals.position, body)
        self.snapshot_at = self.totals.position

    def _apply(self, event: Event, decision: Event | None) -> None:
        totals, body = self.totals, event.body
        if event.position != totals.position + 1:
            raise MetasenseError(
                f"The journal in {self.journal.title} is damaged: "
                f"event {totals.position + 1} is missing."
            )
        totals.position = event.position
        if event.kind == "arbiter":
            before = len(self.arbiter.pending) if totals.arbiter_at else 0
            self.arbiter = self._load(body["arbiter"])
            totals.pending += len(self.arbiter.pending) - before
            totals.arbiter_at = event.position
            totals.arbiter_files.append(body["sha256"])
        elif event.kind == "decision":
            totals.decisions += 1
            totals.pending += 1
        elif event.kind == "feedback":
            self._learn(body, decision)
            totals.feedback += 1
            totals.pending -= 1
        if dollars := body.get("dollars"):
            # A replica whose clock is behind cannot start yesterday again.
            day = max(totals.day, body["time"][:10])
            totals.dollars, totals.day = totals.dollars_on(day) + dollars, day

    def _learn(self, feedback: dict[str, Any], decision: Event | None) -> None:
        if decision is None:
            self.arbiter.learn(feedback["item"], **feedback["given"])
        elif self._is_for_this_arbiter(decision):
            self.arbiter.learn_from(
                decision.body["entry"], feedback["outcomes"], feedback["outcome"], feedback["label"]
            )

    def _is_for_this_arbiter(self, event: Event) -> bool:
        """An entry fits only the arbiter that made it."""
        return "entry" in event.body and event.position > self.totals.arbiter_at

    def _load(self, text: str) -> Replica:
        return self._classes.load(text, f"The arbiter in {self.journal.title}")


def now() -> str:
    """In UTC. Its first ten characters are the day."""
    return datetime.now(UTC).isoformat(timespec="milliseconds")
