"""Read `params.yaml`, and say where it is wrong."""

import difflib
import re
import warnings
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from ruamel.yaml import YAML, MappingNode, SequenceNode, YAMLError

from metasense.errors import MetasenseError, first_line
from metasense.experts.endpoint_settings import EndpointExpertSettings
from metasense.pipeline.params import FORMAT_VERSION, Params, Problem

_MOST_BYTES = 1_000_000
_TRUTHS = dict.fromkeys(["true", "yes", "on", "1"], True) | dict.fromkeys(
    ["false", "no", "off", "0"], False
)
# dvc.yaml names these, and DVC knows no defaults.
READ_BY_DVC = (
    *("cascade.cost", "llm.calibration_items", "llm.hosted", "llm.limits", "llm.tuned"),
    *("metad.burn_in", "metad.update_every", "metad.window", "questions.seed"),
    *("replay.linucb", "replay.lints"),
)


def load_params(path: Path, changes: Mapping[str, Any] | None = None) -> Params:
    """`changes` replace values, by keys such as `replay.linucb.alpha`."""
    text = _read(path)
    values = _parse(path, text)
    if type(version := values.get("format")) is int and version > FORMAT_VERSION:
        raise MetasenseError(f"{path} has params format {version}. Upgrade metasense.")
    for key, value in (changes or {}).items():
        *sections, last = key.split(".")
        section = values
        for name in sections:
            if not isinstance(section := section.setdefault(name, {}), dict):
                raise MetasenseError(f"{key} cannot be set, since {name} is no section of {path}.")
        section[last] = value
    try:
        params = _validated(values)
        problems = params.conflicts() + [
            ((outer, inner), "is missing, and DVC needs it written out")
            for outer, inner in (key.split(".") for key in READ_BY_DVC)
            if outer in values and inner not in values[outer]
        ]
    except ValidationError as error:
        problems = [_problem(details) for details in error.errors()]
    if problems:
        raise MetasenseError(
            "\n".join(
                f"{path}, line {_line_of(keys, text)}: {'.'.join(map(str, keys))}: {cause}."
                for keys, cause in problems
            )
        )
    return params


def _validated(values: dict[str, Any]) -> Params:
    """Where a number or a truth value belongs, `"15"`, `0,5`, `95%` and `yes` are ones."""
    try:
        return Params.model_validate(values)
    except ValidationError as error:
        # Only the errors say which type each of those places wants.
        for details in error.errors():
            if (value := _as_meant(details["type"], details["input"])) is not None:
                *sections, last = details["loc"]
                section: Any = values
                with suppress(LookupError, TypeError):
                    for name in sections:
                        section = section[name]
                    section[last] = value
    return Params.model_validate(values)


def _as_meant(wanted: str, given: Any) -> bool | float | None:
    if wanted == "bool_type" and isinstance(given, str | int):
        return _TRUTHS.get(str(given).strip().lower())
    # 1,000 could be one or a thousand.
    if not isinstance(given, str) or re.fullmatch(r"[1-9]\d{0,2},\d{3}", text := given.strip()):
        return None
    with suppress(ValueError):
        if wanted == "float_type":
            return float(text.removesuffix("%").replace(",", ".")) / (100 if "%" in text else 1)
        if wanted in ("int_type", "literal_error", "value_error"):
            return int(text)
    return None


def _read(path: Path) -> str:
    if not path.is_file():
        raise MetasenseError(
            f"There is no {path} in {Path.cwd()}. Go to the project's folder, "
            "or write one with `metasense profile quick`."
        )
    if path.stat().st_size > _MOST_BYTES:
        raise MetasenseError(f"{path} is over {_MOST_BYTES:,} bytes, which no params come near.")
    raw = path.read_bytes()
    try:
        if b"\0" not in raw:
            return raw.decode("utf-8-sig")
        line = 1
    except UnicodeDecodeError as error:
        line = raw.count(b"\n", 0, error.start) + 1
    raise MetasenseError(f"{path}, line {line} is not UTF-8, and DVC reads no other. Save it so.")


def _parse(path: Path, text: str) -> dict[str, Any]:
    try:
        with warnings.catch_warnings(action="ignore"):
            # YAML 1.2, as DVC reads it: 1e-5 is a number, and `no` is text.
            values = YAML(typ="safe", pure=True).load(text)
    except (YAMLError, ValueError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        place = f"{path}, line {mark.line + 1}" if mark else path
        cause = getattr(error, "problem", None) or first_line(error)
        raise MetasenseError(f"{place} is not valid YAML: {cause}.") from error
    if not isinstance(values, dict):
        raise MetasenseError(f"{path} has no sections. `metasense profile quick` writes them.")
    return values


def _problem(details: Any) -> Problem:
    keys = tuple(key for key in details["loc"] if key != "[key]")
    match details["type"]:
        case "missing":
            return keys, "is missing"
        case "extra_forbidden":
            near = difflib.get_close_matches(str(keys[-1]), _known_keys(), n=1)
            hint = f" (is it {near[0]}?)" if near and near[0] != keys[-1] else ""
            return keys, f"is not a setting here{hint}; docs/params.md lists them"
        case "string_pattern_mismatch" if keys[-1] in ("file", "questions"):
            folder = details["ctx"]["pattern"].lstrip("^").partition("/")[0]
            return keys, f"must be a file directly in {folder}/, where DVC watches it"
        case "string_pattern_mismatch":
            return keys, "a name starts with a-z, and has only a-z, 0-9, _ and -"
        case "value_error":
            return keys, str(details["ctx"]["error"])
        case "model_type" | "dict_type":
            return keys, "must hold indented `key: value` lines"
    cause = details["msg"].replace("Input should", "must")
    given = details["input"]
    return keys, cause if isinstance(given, dict | list) else f"{cause}, not {given!r}"


def _known_keys() -> set[str]:
    schema = Params.model_json_schema()
    keys = {
        key for part in (schema, *schema["$defs"].values()) for key in part.get("properties", ())
    }
    return keys | EndpointExpertSettings.model_fields.keys()


def _line_of(keys: tuple[str | int, ...], text: str) -> int:
    """The line of the deepest of these keys that the file has."""
    node = YAML(typ="safe", pure=True).compose(text)
    line = node.start_mark.line
    for key in keys:
        if isinstance(node, SequenceNode) and isinstance(key, int):
            label = node = node.value[key]
        elif isinstance(node, MappingNode) and (
            found := [pair for pair in node.value if pair[0].value == str(key)]
        ):
            label, node = found[0]
        else:
            break
        line = label.start_mark.line
    return line + 1
