"""Run the gateway until it is stopped."""

import logging
import socket
from collections.abc import Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import uvicorn

from metasense.endpoints.named_endpoints import EndpointSpec, named_endpoints
from metasense.errors import MetasenseError
from metasense.gateway.app import create_app
from metasense.gateway.settings import GatewaySettings, read_token
from metasense.gateway.startup import open_writer
from metasense.gateway.state import OwnClasses
from metasense.gateway.upstream import DEFAULTS, Upstream

# Longer than clients and load balancers keep an idle connection, so that they close it first.
_KEEP_ALIVE_SECONDS = 75
log = logging.getLogger(__name__)


def serve(
    state: str,
    arbiter_file: Path | None,
    settings: GatewaySettings,
    *,
    classes: OwnClasses,
    endpoints: Sequence[EndpointSpec],
    models: Sequence[str],
    for_all_endpoints: Mapping[str, Any],
    replace: bool,
) -> None:
    token = read_token(settings.host)
    named = (
        named_endpoints(endpoints, models, DEFAULTS | {**for_all_endpoints}) if endpoints else {}
    )
    upstreams = {name: Upstream(keys) for name, keys in named.items()}
    with _listening(settings.host, settings.port) as listener:
        writer = open_writer(state, arbiter_file, classes, upstreams, settings, replace=replace)
        with closing(writer):
            config = uvicorn.Config(
                create_app(writer, upstreams, settings, token),
                log_level="warning",
                access_log=False,
                server_header=False,
                timeout_keep_alive=_KEEP_ALIVE_SECONDS,
                ws="none",
            )
            host = f"[{settings.host}]" if ":" in settings.host else settings.host
            log.info(
                "Serving %s on http://%s:%d, with %d decisions in %s.",
                writer.state.arbiter.policy.name,
                host,
                listener.getsockname()[1],
                writer.state.totals.decisions,
                writer.state.journal.title,
            )
            uvicorn.Server(config).run([listener])


def _listening(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        cause = str(error.strerror).partition(" (while")[0]
        raise MetasenseError(f"Cannot listen on {host}, port {port}: {cause}.") from error
    # Or a stream's small chunks would wait for each other. Its connections inherit this.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
