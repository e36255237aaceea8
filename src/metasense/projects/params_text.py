"""The text of `params.yaml`, section by section, with its comments kept."""

import json
import re
from collections.abc import Collection
from importlib.resources import files

_TITLE_LINE = re.compile(r"(?m)^title:.*\n")


def profile_text(name: str) -> str:
    return (files("metasense") / f"profiles/{name}.yaml").read_text(encoding="utf-8")


def sections_in(text: str) -> list[str]:
    """The keys at the top, found without parsing, since the file may be half edited."""
    return re.findall(r"(?m)^[\"']?(\w+)[\"']?\s*:", text)


def without_sections(text: str, names: Collection[str]) -> str:
    kept = re.sub(rf"(?m)^(?:{'|'.join(names)}):\n(?: .*\n)+\n?", "", text)
    return kept.rstrip("\n") + "\n"


def quoted(value: object) -> str:
    """JSON is YAML, and keeps a user's `yes`, `1` or `a: b` as the text that it is."""
    return json.dumps(value, ensure_ascii=False)


def title_line(text: str) -> str:
    found = _TITLE_LINE.search(text)
    return found[0] if found else ""


def with_title_line(text: str, line: str) -> str:
    untitled = _TITLE_LINE.sub("", text)
    return re.sub(r"(?m)^profile:.*\n", lambda found: found[0] + line, untitled, count=1)
