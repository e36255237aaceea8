"""The source files that decide each kind of stage's results, found from its imports."""

from collections.abc import Iterable
from pathlib import Path

from metasense.files import PACKAGE, shipped
from metasense.fingerprints import sha256
from metasense.pipeline.imports import ImportGraph
from metasense.pipeline.stage_kinds import KINDS

# What no import shows: the C++, templates and Stan programs that a module reads.
PACKAGE_FILES_READ_BY = {
    "selection/build.py": ["selection/core"],
    "scoring/scorer.py": ["scoring/ragtruth_head.safetensors"],
    "report/page.py": ["report/page.html"],
}
STAN_FILES_READ_BY = {
    "metad/windows/stan_fit.py": ["stan/mirror_windows.stan", "stan/type2"],
    "metad/bayes/regression.py": ["stan/regression.stan", "stan/type2"],
    "metad/bayes/trial_level/stan_data.py": ["stan/trial_level.stan", "stan/trials", "stan/type2"],
}
# These kinds load back ends by name.
_RUN_BACKENDS = ("expert", "costs", "selector")
_BACKEND_SUFFIX = "_backend.py"
# A change to these alters no result, so it should not cost hours of inference.
PLUMBING = frozenset(
    {
        "errors.py",
        "exports.py",
        "files.py",
        "fingerprints.py",
        "progress.py",
        "pipeline/paths.py",
        "pipeline/work_folders.py",
        "tracking/record.py",
        "tracking/store.py",
    }
)
# It imports the settings of every section, so through it each stage would depend on all packages.
# It counts for the kinds that apply its rules, which have it among their `extra_sources`.
PARAMS_MODULE = "pipeline/params.py"


def backends() -> list[str]:
    files = (PACKAGE / "experts").glob(f"[!.]*{_BACKEND_SUFFIX}")
    return sorted(file.name.removesuffix(_BACKEND_SUFFIX) for file in files)


def source_hashes(
    kind: str, backend: str | None = None, graph: ImportGraph | None = None
) -> dict[str, str]:
    """The SHA-256 of each file and folder of source that a kind of stage depends on.

    Args:
        kind: A name in `KINDS`.
        backend: The one that an expert runs. Without it, all of them count.
        graph: One that has been used before, which spares parsing files again.
    """
    first = [f"stages/{kind}.py", *KINDS[kind].extra_sources]
    if kind in _RUN_BACKENDS:
        used = [backend] if backend else backends()
        first += [f"experts/{name}{_BACKEND_SUFFIX}" for name in used]
    sources: dict[str, Path] = {}
    for module in _with_all_imports(first, graph or ImportGraph(PACKAGE)):
        sources[module] = PACKAGE / module
        sources |= {name: PACKAGE / name for name in PACKAGE_FILES_READ_BY.get(module, [])}
        sources |= {name: shipped(name) for name in STAN_FILES_READ_BY.get(module, [])}
    return {name: sha256(sources[name]) for name in sorted(sources)}


def _with_all_imports(modules: Iterable[str], graph: ImportGraph) -> set[str]:
    found = set(modules)
    waiting = found - {PARAMS_MODULE}
    while waiting:
        new = graph.imported_by(waiting.pop()) - found - PLUMBING - {PARAMS_MODULE}
        found |= new
        waiting |= new
    return found
