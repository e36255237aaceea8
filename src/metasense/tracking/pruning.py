"""Delete a registered model's old versions, with their files."""

import logging
import os
from typing import TYPE_CHECKING

from metasense.errors import MetasenseError

if TYPE_CHECKING:
    from mlflow import MlflowClient
    from mlflow.entities.model_registry import ModelVersion

# On each version that metasense registered. MLflow copies it with the version.
MADE_AT = "metasense.made_at"
_VARIABLE = "METASENSE_KEEP_VERSIONS"
log = logging.getLogger(__name__)


def versions_to_keep(given: int | None) -> int | None:
    """The number that was given, or else the environment's. None keeps all."""
    if given or not (text := os.environ.get(_VARIABLE, "").strip()):
        return given
    if not text.isdecimal() or int(text) < 1:
        raise MetasenseError(f"{_VARIABLE} must be a whole number from 1, not {text!r}.")
    return int(text)


def prune(client: "MlflowClient", name: str, keep: int) -> None:
    """Keep the newest versions, those in use, and those that someone else registered."""
    # A search does not give the versions' aliases.
    with_alias = set(map(int, client.get_registered_model(name).aliases.values()))
    versions = client.search_model_versions(f"name = '{name}'", order_by=["version_number DESC"])
    ours = [version for version in versions if MADE_AT in version.tags]
    for version in ours[keep:]:
        has_stage = version.current_stage not in (None, "None", "Archived")
        if not (int(version.version) in with_alias or has_stage or _is_shared(client, version)):
            _delete(client, version)


def _is_shared(client: "MlflowClient", version: "ModelVersion") -> bool:
    """Whether another version, such as a copy promoted to production, loads from its files."""
    sources = (version.source, f"models:/{version.name}/{version.version}")
    users = [client.search_model_versions(f"source_path = '{source}'") for source in sources]
    return sum(map(len, users)) > 1


def _delete(client: "MlflowClient", version: "ModelVersion") -> None:
    from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

    logged = client.get_logged_model(str(version.source).removeprefix("models:/"))
    client.delete_model_version(version.name, version.version)
    client.delete_logged_model(logged.model_id)
    # MLflow only marks a model as deleted, and leaves its files.
    files = get_artifact_repository(logged.artifact_location, tracking_uri=client.tracking_uri)
    files.delete_artifacts()
    log.info("Pruned models:/%s/%s.", version.name, version.version)
