import re
import shlex

import pytest

from metasense.cli.parser import build_parser
from metasense.stages.params import Params

from import_graph import ROOT

PAGES = {path.name: path for path in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))}


def text_of(page):
    return PAGES[page].read_text(encoding="utf-8")


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", text_of(page), re.DOTALL)


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "python")])
def test_the_python_examples_run_and_their_assertions_hold(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    code = "\n".join(blocks(page, "python"))
    assert "assert " in code
    exec(compile(code, page, "exec"), {})


def test_the_commands_shown_are_real():
    shell = "".join(block for page in PAGES for block in blocks(page, "sh"))
    commands = re.findall(r"^(?:\.venv/bin/)?metasense (.*)", shell, re.MULTILINE)
    assert commands
    for command in commands:
        build_parser().parse_args(shlex.split(command, comments=True))


def test_every_param_is_documented():
    schema = Params.model_json_schema()
    keys = {key for part in (schema, *schema["$defs"].values()) for key in part["properties"]}
    quoted = " ".join(re.findall(r"`(.*?)`", text_of("params.md")))
    assert keys <= set(re.findall(r"\w+", quoted))


def test_links_lead_to_pages_that_exist():
    links = [
        path.parent / target
        for page, path in PAGES.items()
        for target in re.findall(r"\]\((?!http)([^)#]+)", text_of(page))
    ]
    assert links
    assert [link for link in links if not link.exists()] == []
