"""Stand in for a driver's quirks, in front of a real one."""

import subprocess
from dataclasses import replace
from pathlib import Path


def wrapped_loader(device, source, folder):
    """The device, with the functions in `source` in place of its loader's own.

    In that C text, LOADER is the real loader's path, and LOCK that of a file in `folder`.
    """
    (folder / "loader.c").write_text(source)
    names = [f'-DLOCK="{folder / "lock"}"', f'-DLOADER="{device.loader}"']
    linked = ["-Wl,--no-as-needed", device.loader, f"-Wl,-rpath,{Path(device.loader).parent}"]
    command = ["cc", "-shared", "-fPIC", *names, "loader.c", *linked, "-ldl", "-o", "loader.so"]
    subprocess.run(command, cwd=folder, check=True)
    return replace(device, loader=str(folder / "loader.so"))
