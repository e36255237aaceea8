"""Print, as JSON, every fact about commands, params and defaults that a user may rely on.

It runs under the last release and under today's code, so it imports only what both have.
"""

import argparse
import inspect
import json
import sys
from importlib import import_module

from metasense.cli.parser import build_parser

PUBLIC_MODULES = ("calibration", "llm", "metad", "report", "report.metad", "selection")


def default_facts():
    for module in (import_module(f"metasense.{name}") for name in PUBLIC_MODULES):
        functions = {name: getattr(module, name) for name in module.__all__}
        for name, public in list(functions.items()):
            if inspect.isclass(public):
                methods = inspect.getmembers(public, inspect.isroutine)
                functions |= {f"{name}.{m}": method for m, method in methods if m[0] != "_"}
        for name, function in functions.items():
            # Methods written in C, such as a tuple's, have no signature.
            if callable(function) and not inspect.ismethoddescriptor(function):
                for parameter in inspect.signature(function).parameters.values():
                    if parameter.default is not parameter.empty:
                        yield f"{name}({parameter.name}) has default {parameter.default!r}"


def command_facts():
    (commands,) = [a for a in build_parser()._actions if isinstance(a, argparse._SubParsersAction)]
    for command, parser in commands.choices.items():
        required = [a.option_strings[0] for a in parser._actions if a.required and a.option_strings]
        # Where one of several flags is needed, the first stands for them.
        groups = [group for group in parser._mutually_exclusive_groups if group.required]
        required += [group._group_actions[0].option_strings[0] for group in groups]
        yield f"{command} requires the flags {sorted(required)}"
        positional = [action for action in parser._actions if not action.option_strings]
        yield f"{command} takes positional arguments {[action.nargs for action in positional]}"
        for action in parser._actions:
            for flag in action.option_strings or [action.dest]:
                yield f"{command} {flag} has nargs {action.nargs} and default {action.default!r}"
                yield from (f"{command} {flag} takes {choice}" for choice in action.choices or [])
                if not action.choices:
                    yield f"{command} {flag} takes any value"


def param_facts(schema, definitions, key):
    if "$ref" in schema:
        schema = definitions[schema["$ref"].rpartition("/")[2]] | schema
    yield f"{key} is a param"
    if "default" in schema:
        yield f"{key} has default {schema['default']!r}"
    if "type" in schema and "enum" not in schema:
        yield f"{key} takes any {schema['type']}"
    yield from (f"{key} takes {choice}" for choice in schema.get("enum", []))
    for name, inner in schema.get("properties", {}).items():
        yield from param_facts(inner, definitions, f"{key}.{name}")
    members = [schema.get("items"), schema.get("additionalProperties")]
    for inner in [*members, *schema.get("patternProperties", {}).values()]:
        if isinstance(inner, dict):
            yield from param_facts(inner, definitions, f"{key}.*")
    for inner in schema.get("anyOf", []):
        yield from param_facts(inner, definitions, key)


if __name__ == "__main__":
    whole = import_module(sys.argv[1]).Params.model_json_schema()
    facts = [*command_facts(), *param_facts(whole, whole["$defs"], "params"), *default_facts()]
    print(json.dumps(facts))
