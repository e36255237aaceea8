"""Which run of the pipeline a stage belongs to. Each is one parent run in MLflow."""

import hashlib
import os
import socket
import subprocess
import time

import psutil

from metasense.tracking.owners import owner_tags
from metasense.tracking.record import Record

# A flow puts its parent's record here, for the stages that it starts.
VARIABLE = "METASENSE_PIPELINE_RUN"


def current_run(profile: str) -> Record:
    if given := os.environ.get(VARIABLE):
        return Record.model_validate_json(given).model_copy(update={"finished": time.time()})
    launcher = _launcher()
    started = launcher.create_time()
    identity = repr((socket.gethostname(), launcher.pid, round(started)))
    tags = source_tags(profile, "dvc" if "DVC_STAGE" in os.environ else "metasense stage")
    if name := os.environ.get("DVC_EXP_NAME"):
        tags["dvc.experiment"] = name
    return Record(
        key=hashlib.sha256(identity.encode()).hexdigest()[:32],
        name=name or f"{profile} {time.strftime('%H:%M:%S', time.localtime(started))}",
        started=started,
        tags=tags | owner_tags(launcher),
    )


def was_asked_for(stage: str) -> bool:
    """Whether the user's command names the stage or its kind, so that the run ends with it."""
    if (launcher := _launcher()).pid == os.getpid():
        return True
    targets = {word.removeprefix("dvc.yaml:") for word in launcher.cmdline()}
    return bool(targets & {stage, stage.partition("@")[0]})


def source_tags(profile: str, launcher: str) -> dict[str, str]:
    tags = {"profile": profile, "launcher": launcher, "mlflow.source.name": launcher}
    if commit := os.environ.get("DVC_EXP_BASELINE_REV") or _git("rev-parse", "--verify", "HEAD"):
        edits = _git("status", "--porcelain", "--untracked-files=no", "--", ".", ":!dvc.lock")
        tags |= {"mlflow.source.git.commit": commit, "git.edited": str(bool(edits)).lower()}
    return tags | owner_tags()


def _launcher() -> psutil.Process:
    """DVC's process is the first above this one that was not started for this stage."""
    own, stage = psutil.Process(), os.environ.get("DVC_STAGE")
    try:
        above = (p for p in own.parents() if p.environ().get("DVC_STAGE") != stage)
        return next(above, own) if stage else own
    except psutil.Error:
        return own


def _git(*arguments: str) -> str:
    try:
        command = ["git", "--no-optional-locks", *arguments]
        done = subprocess.run(command, capture_output=True, check=True)
        return done.stdout.decode(errors="replace").strip()
    except (OSError, subprocess.CalledProcessError):
        return ""
