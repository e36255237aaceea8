#!/usr/bin/env bash
# Run Windows' own Python and wheels under Wine, on this checkout:
#   tests/systems/wine.sh FOLDER -m pytest tests/trials
# FOLDER keeps what the first call installs. Needs micromamba, and Debian's wine, wine64 and
# g++-mingw-w64-x86-64-posix.
set -euo pipefail
folder="$(realpath -m "$1")"
shift
cd "$(dirname "$0")/../.."
python="$folder/python"

if [ ! -e "$python/bcryptprimitives.dll" ]; then
    CONDA_OVERRIDE_WIN=10 micromamba create -q -y -p "$python" --platform win-64 -c conda-forge python=3.11
    rm -rf "$python/lib" # Wine would take it for Lib
    .venv/bin/uv pip install -q --python .venv --python-platform x86_64-pc-windows-msvc \
        --target "$python/Lib/site-packages" -c requirements.txt ".[lab]" pytest
    # Wine 8 lacks the function from which Rust's libraries, such as pydantic's, take random bytes.
    x86_64-w64-mingw32-gcc-posix -shared -x c - -o "$python/bcryptprimitives.dll" -ladvapi32 <<'C'
char SystemFunction036(void*, unsigned);
int ProcessPrng(void* bytes, unsigned long long size) { return SystemFunction036(bytes, size); }
C
fi

export WINEPREFIX="$folder/wine" WINEDEBUG=-all WINEDLLOVERRIDES=ucrtbase=n,b LC_ALL=C.UTF-8
export WINEPATH="Z:$python/Library/bin" PYTHONPATH="Z:$PWD/src" METASENSE_CACHE_DIR="Z:$folder/cache"
# Python under Wine needs pipes for its standard streams.
windows() { : | wine "$python/python.exe" "$@" 2>&1 | cat; }

# There is no compiler inside Wine, so the policies are compiled outside it, with the same flags.
read -r library flags < <(windows -c '
from metasense.selection import build
build._compile = lambda library, flags: None
print(build.compiled_core().name, *build.compiler_flags("win32"))' | tail -1 | tr -d '\r')
[ -e "$folder/cache/$library" ] ||
    x86_64-w64-mingw32-g++-posix $flags src/metasense/selection/core/api.cpp -o "$folder/cache/$library"

windows "$@"
