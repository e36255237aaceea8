"""Save and load scikit-learn estimators without pickle."""

from collections.abc import Sequence
from pathlib import Path
from pkgutil import resolve_name
from typing import Any
from zipfile import ZIP_DEFLATED

import skops.io

from metasense.errors import MetasenseError, first_line
from metasense.files import atomic

# Beside these, skops trusts scikit-learn's public estimators by itself.
_TRUSTED_NAMES = {
    "functools.partial",
    "metasense.experts.sklearn_features.first_column",
    "numpy.dtype",
    "sklearn.utils.validation.check_array",
}
_TRUSTED_PACKAGES = ("sklearn.", "scipy.sparse.")


def save_skops(estimator: Any, file: Path) -> None:
    with atomic(file) as draft:
        skops.io.dump(estimator, draft, compression=ZIP_DEFLATED, compresslevel=1)


def load_skops(file: Path, trusted: Sequence[str]) -> Any:
    """A file can name any class or function, so those from elsewhere must be among `trusted`."""
    try:
        found = skops.io.get_untrusted_types(file=file)
        known = _TRUSTED_NAMES.union(trusted)
        if foreign := [name for name in found if name not in known and not _is_own_class(name)]:
            raise MetasenseError(
                f"{file} would run {', '.join(foreign)}. If you trust that, name it in the "
                "expert's `trusted` list."
            )
        return skops.io.load(file, trusted=found)
    except MetasenseError:
        raise
    except Exception as error:  # skops passes on errors of zip, JSON and the classes themselves
        raise MetasenseError(
            f"{file} did not load as a skops file: {first_line(error)}."
        ) from error


def _is_own_class(name: str) -> bool:
    """Of scikit-learn, such as a tree's nodes, and not one that its modules merely import."""
    if not name.startswith(_TRUSTED_PACKAGES):
        return False
    found = resolve_name(name)
    return isinstance(found, type) and found.__module__.startswith(_TRUSTED_PACKAGES)
