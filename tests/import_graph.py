"""Which of our source files a module imports, read from the source."""

import ast
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
PACKAGE = ROOT / "src" / "metasense"


def imported_names(file):
    for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield node.module
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def closure(files, *, stop_at=frozenset()):
    """Paths relative to the package, of these files and all that they import."""
    found, waiting = set(), list(files)
    while waiting:
        name = waiting.pop()
        if name not in found | stop_at and (PACKAGE / name).is_file():
            found.add(name)
            ours = (m for m in imported_names(PACKAGE / name) if m.startswith("metasense."))
            waiting += ["/".join(module.split(".")[1:]) + ".py" for module in ours]
    return found
