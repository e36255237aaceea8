"""A selector's folder: its card, the arbiter, the experts' fits, and the user's own models."""

import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import BaseModel, ValidationError

from metasense.errors import MetasenseError, first_line
from metasense.experts.backends import locate_model
from metasense.experts.entries import expert_settings
from metasense.experts.settings import BACKENDS, ExpertSettings, ItemKind
from metasense.files import visible_files, write_text
from metasense.fingerprints import sha256

FORMAT_VERSION = 1
CARD, ARBITER, FITTED, MODELS = "selector.json", "arbiter.json", "fitted", "models"
# DVC and MLflow each keep copies of every version, so larger models stay where they are.
MOST_BYTES_COPIED = 2 * 10**9


class Card(BaseModel):
    """What a selector takes, and how its experts are loaded."""

    format: int = FORMAT_VERSION
    kind: ItemKind
    classes: list[str]
    columns: dict[str, Literal["binary", "double", "string"]]  # of its input
    experts: dict[str, dict[str, Any]] = {}  # as in the params
    digests: dict[str, str] = {}  # of the weights that the folder does not hold, by expert

    @classmethod
    def read(cls, folder: Path) -> Self:
        file = folder / CARD
        try:
            card = cls.model_validate_json(file.read_bytes())
        except (OSError, ValidationError) as error:
            raise MetasenseError(f"{file} is no selector's card: {first_line(error)}.") from error
        if card.format > FORMAT_VERSION:
            raise MetasenseError(f"{file} has format {card.format}. Upgrade metasense.")
        return card

    def experts_in(self, folder: Path) -> dict[str, ExpertSettings]:
        """With the paths of the copied models leading into `folder`."""
        found = {}
        for name, entry in self.experts.items():
            inside = {
                key: str(folder.resolve() / entry[key])
                for key in ("model", "weights")
                if name not in self.digests and _is_in_models(entry.get(key), folder)
            }
            found[name] = expert_settings(entry | inside)
        return found


def write_bundle(
    folder: Path,
    card: Card,
    experts: Mapping[str, ExpertSettings],
    fitted: Mapping[str, Path],
    arbiter: Path,
) -> None:
    """The working folder must be the project's. `card` needs no experts yet."""
    card = card.model_copy(deep=True)
    folder.mkdir(parents=True)
    shutil.copyfile(arbiter, folder / ARBITER)
    for name, settings in experts.items():
        if fitted[name].is_dir():  # DVC keeps no empty folder
            shutil.copytree(fitted[name], folder / FITTED / name)
        entry = settings.model_dump(exclude_unset=True)
        files = _own_files(settings)
        if sum(file.stat().st_size for file in files) > MOST_BYTES_COPIED:
            files = []
        for file in files:
            (folder / file).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, folder / file)
        for key in ("model", "weights"):
            is_copied = files and _is_in_models(entry.get(key), Path())
            if key in entry and _path_in(entry[key]).exists() and not is_copied:
                entry[key] = str(Path(entry[key]).absolute())
        if not files and (digest := weights_digest(settings)):
            card.digests[name] = digest
        card.experts[name] = entry
    write_text(folder / CARD, card.model_dump_json(indent=2) + "\n")


def weights_digest(settings: ExpertSettings) -> str | None:
    """None for a model that has no weights of its own on this machine."""
    if not BACKENDS[settings.backend].uses_torch or settings.is_user_code:
        return None
    located = locate_model(settings)
    assert located
    files = sorted(located.glob("*.safetensors")) if located.is_dir() else [located]
    return " ".join(map(sha256, files))


def _own_files(settings: ExpertSettings) -> list[Path]:
    """Those under models/ that the expert needs."""
    named = [_path_in(n) for n in (settings.model, settings.weights) if _is_in_models(n, Path())]
    if named and settings.is_user_code:
        # Code may import or read anything beside it, but for other models' own folders.
        files = visible_files(Path(MODELS))
        checkpoints = {file.parent for file in files if file.name == "config.json"} - {Path(MODELS)}
        is_named = named[0].read_text(encoding="utf-8", errors="replace").__contains__
        unused = [folder for folder in checkpoints if not is_named(folder.name)]
        return [file for file in files if not any(map(file.is_relative_to, unused))]
    files = []
    for path in named:
        # A file of weights may have its preprocessing beside it.
        files += visible_files(path) if path.is_dir() else [path, *path.parent.glob("*config.json")]
    return files


def _path_in(name: Any) -> Path:
    """Of a file, a folder, or FILE.py:NAME."""
    file, colon, _ = str(name).rpartition(".py:")
    return Path(f"{file}.py" if colon else str(name))


def _is_in_models(name: str | None, root: Path) -> bool:
    path = _path_in(name)
    return path.parts[:1] == (MODELS,) and ".." not in path.parts and (root / path).exists()
