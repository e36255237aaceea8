"""`metasense doctor --test` from the pack, where this file is `__main__.py`.

Usage: python3 metasense-doctor [--json]
"""

import os
import platform
import sys
from importlib.util import find_spec
from pathlib import Path

PACK = Path(__file__).resolve().parent
# Too large to carry: each module, and the package that has it.
NEEDED = {
    "numpy": "numpy",
    "pandas": "pandas",
    "pyarrow": "pyarrow",
    "scipy": "scipy",
    "sklearn": "scikit-learn",
}


def use_pack() -> None:
    """The pack's packages go before the machine's, since they are the versions that are tested."""
    is_served = (3, 11) <= sys.version_info[:2] <= (3, 13)
    if not is_served or (sys.platform, platform.machine()) != ("linux", "x86_64"):
        sys.exit("error: This pack needs Python 3.11, 3.12 or 3.13 on x86-64 Linux.")
    if missing := [package for module, package in NEEDED.items() if not find_spec(module)]:
        sys.exit(f"error: This pack needs the machine's own {', '.join(missing)}.")
    sys.path.insert(0, str(PACK / "packages"))
    # This process has read its library path already, so only Stan and OpenCL get these.
    libraries = [str(PACK / "lib"), os.environ.get("LD_LIBRARY_PATH")]
    os.environ["LD_LIBRARY_PATH"] = os.pathsep.join(filter(None, libraries))
    os.environ["METASENSE_STAN_PROGRAMS"] = str(PACK / "stan")
    os.environ["HF_HUB_OFFLINE"] = "1"
    os.environ.pop("CMDSTAN", None)


if __name__ == "__main__":
    use_pack()
    from metasense.cli import main

    sys.exit(main(["doctor", "--test", *sys.argv[1:]]))
