"""Open or start a journal with the user's arbiter, and check that the parts fit together."""

import hashlib
import logging
from pathlib import Path

from metasense.errors import MetasenseError
from metasense.gateway.journal import Journal
from metasense.gateway.settings import GatewaySettings
from metasense.gateway.state import OwnClasses, State
from metasense.gateway.upstream import Upstream
from metasense.gateway.writer import Writer
from metasense.selection.policies import POLICIES
from metasense.selection.replica import Replica

log = logging.getLogger(__name__)


def open_writer(
    state: str,
    arbiter_file: Path | None,
    classes: OwnClasses,
    upstreams: dict[str, Upstream],
    settings: GatewaySettings,
    *,
    replace: bool = False,
) -> Writer:
    """A journal goes on with its own arbiter. The file starts a new one, or replaces that."""
    if replace and arbiter_file is None:
        raise MetasenseError("--replace needs the new --arbiter.")
    given = None
    if arbiter_file is not None:
        content = arbiter_file.read_bytes()
        given = classes.load(content, str(arbiter_file))
        _check_fit(given, upstreams, settings)

    def take_on(current: State) -> None:
        served = current.totals.arbiter_files
        digest = hashlib.sha256(content).hexdigest() if given else None
        is_known = digest in (served[-1:] if replace else served)
        if given is None or is_known:
            if not served:
                raise MetasenseError(f"{journal.title} has no arbiter yet. Give --arbiter FILE.")
            _check_fit(current.arbiter, upstreams, settings)
            return
        if served and not replace:
            raise MetasenseError(
                f"{journal.title} has been learning from another arbiter than {arbiter_file}. "
                "To go on with that one, leave out --arbiter. To serve this one, add --replace."
            )
        current.record("arbiter", {"sha256": digest, "arbiter": given.to_json()})
        current.save_snapshot()

    journal = Journal(state, create=given is not None)
    try:
        writer = Writer(journal, classes)
    except BaseException:
        journal.close()
        raise
    try:
        writer.submit(take_on).result()
    except BaseException:
        writer.close()
        raise
    return writer


def _check_fit(arbiter: Replica, upstreams: dict[str, Upstream], settings: GatewaySettings) -> None:
    policy = arbiter.policy
    if policy.name not in POLICIES and policy.needs_input and not settings.store_prompts:
        raise MetasenseError(
            f"{policy.name} learns from the inputs, so the journal must hold them. "
            "Add --store-prompts."
        )
    if not upstreams:
        return
    if arbiter.classes or policy.setup.ratings:
        needs = "class probabilities" if arbiter.classes else "ratings"
        raise MetasenseError(
            f"This arbiter needs {needs}, which chat endpoints do not give. Leave out --endpoint, "
            "or teach one on a file from `metasense collect`."
        )
    unknown = [name for name in upstreams if name not in policy.setup.experts]
    missing = [name for name in arbiter.experts if name not in upstreams]
    if unknown or missing:
        fault = f"has no expert {unknown[0]}" if unknown else f"has no endpoint for {missing[0]}"
        raise MetasenseError(
            f"The arbiter {fault}. Give one --endpoint for each of {', '.join(arbiter.experts)}, "
            "with name=NAME where its model is called otherwise."
        )
    unpriced = [name for name, upstream in upstreams.items() if upstream.prices is None]
    if unpriced and (settings.daily_dollars is not None or settings.cost == "dollars"):
        raise MetasenseError(
            f"Counting dollars needs {unpriced[0]}'s input_price and output_price. "
            "Give 0 for a model that is free."
        )
