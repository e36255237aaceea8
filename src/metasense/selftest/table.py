"""The results as text, a line at a time."""

from collections import Counter
from typing import Any

from metasense.selftest.checks import Result

_ROW = "{:<26}{:<12}{:<8}{:>10}{:>8}{:>9} {:<13}{:>6}"
HEADER = _ROW.format("check", "on", "result", "difference", "limit", "speed", "", "× CPU")


def machine_lines(machine: dict[str, Any]) -> list[str]:
    versions = ", ".join(f"{name} {number}" for name, number in machine["versions"].items())
    lines = [f"{machine['system']}, {machine['cores']} cores, {versions}"]
    for device in machine["opencl"]:
        kind = "a GPU" if device["is_gpu"] else "not a GPU"
        lines.append(f"OpenCL {device['id']} is {device['name']}, {kind}.")
    if machine["torch_gpu"]:
        lines.append(f"torch runs on {machine['torch_gpu']}.")
    elif "torch" in machine["versions"]:
        lines.append("torch has no GPU, so 16 bits on the CPU are compared with 32.")
    return lines


def result_line(result: Result) -> str:
    figures = [""] * 5
    if result.speed and result.cpu_speed:
        figures = [
            f"{result.difference:.1e}",
            f"{result.limit:g}",
            f"{result.speed:.0f}" if result.speed >= 10 else f"{result.speed:.1f}",
            f"{result.unit}/s",
            f"{result.speed / result.cpu_speed:.2f}",
        ]
    status = "FAILED" if result.status == "failed" else result.status
    row = _ROW.format(result.check, result.device, status, *figures).rstrip()
    return f"{row}\n  {result.reason}" if result.reason else row


def summary_line(machine: dict[str, Any], results: list[Result]) -> str:
    counts = Counter(result.status for result in results)
    line = f"{counts['ok']} ok, {counts['failed']} failed, {counts['skipped']} skipped."
    has_gpu = machine["torch_gpu"] or any(device["is_gpu"] for device in machine["opencl"])
    return line if has_gpu else f"{line} No GPU was tested."
