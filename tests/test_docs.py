import re
import shlex
import shutil

import numpy as np
import pytest
from ruamel.yaml import YAML

from metasense.cli import main
from metasense.cli.parser import build_parser
from metasense.metad import simulate_counts, trials_from_counts
from metasense.pipeline.params import Params
from metasense.pipeline.params_file import load_params
from metasense.trials.roles import ROLES

from helpers import profile_path
from import_graph import ROOT
from streams import falling_expert

PAGES = {path.name: path for path in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))}


def text_of(page):
    return PAGES[page].read_text(encoding="utf-8")


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", text_of(page), re.DOTALL)


@pytest.fixture(autouse=True)
def _beside_the_examples(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "python")])
def test_the_python_examples_run_and_their_assertions_hold(page):
    code = "\n".join(blocks(page, "python"))
    assert "assert " in code
    exec(compile(code, page, "exec"), {})


def commands(page):
    found = re.findall(
        r"^(?:\.venv/bin/)?metasense (.*)", "".join(blocks(page, "sh")), re.MULTILINE
    )
    return [shlex.split(command, comments=True) for command in found]


@pytest.mark.parametrize("page", [page for page in PAGES if commands(page)])
def test_the_commands_shown_run(page):
    answers = falling_expert(130, at=60).replace({"steady": "a", "falling": "b"})
    answers.assign(domain="news").to_csv("answers.csv", index=False)
    answers.to_parquet("answers.parquet")
    study = trials_from_counts(*simulate_counts(1.5, [1.0] * 6, trials=200, seed=0))
    study.assign(group=study["expert"] % 2, age=20 + study["expert"], Task="x", Training=0).to_csv(
        "study.csv"
    )
    run_below = [shlex.split(command, comments=True) for command, _ in examples_with_output(page)]
    for command in commands(page):
        # These need a trained model or run until stopped, and have tests of their own.
        is_apart = build_parser().parse_args(command).command in ("ask", "serve", "train")
        if not is_apart and command not in run_below:
            assert main(command) == 0, command


def examples_with_output(page):
    """A command that needs only the example files, and the `text` block straight after it."""
    shown = r"```sh\nmetasense ((?:[^\n]*examples/|power)[^\n]*)\n```\s*```text\n(.*?)```"
    return re.findall(shown, text_of(page), re.DOTALL)


@pytest.mark.parametrize("page", [page for page in PAGES if examples_with_output(page)])
@pytest.mark.slow
def test_the_output_shown_is_the_real_one(page, capsys):
    for command, shown in examples_with_output(page):
        assert main(shlex.split(command, comments=True)) == 0
        printed = " ".join("".join(capsys.readouterr()).split())
        for line in shown.splitlines():
            line = " ".join(line.strip(" …").split())
            assert is_near(line, printed) if "bayes" in command else line in printed, line


def is_near(line, printed):
    """Another processor rounds differently, and so Stan draws differently."""
    number = r"(-?\d+\.\d+|\d{3,})"
    pattern = number.join(map(re.escape, re.split(number, line)[::2]))
    shown = [float(text) for text in re.findall(number, line)]
    # The large numbers are effective sample sizes, which vary most.
    tolerances = [2 * value if value > 100 else 0.05 + 0.1 * abs(value) for value in shown]
    return any(
        np.all(np.abs(np.array(found.groups(), dtype=float) - shown) <= tolerances)
        for found in re.finditer(pattern, printed)
    )


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "yaml")])
def test_the_params_shown_are_valid(page):
    for block in blocks(page, "yaml"):
        shown = YAML(typ="safe").load(block)
        changes = {f"llm.{key}": value for key, value in shown.pop("llm", {}).items()} | shown
        assert load_params(profile_path("quick"), changes) != load_params(profile_path("quick"))


def test_every_command_and_usual_column_name_is_documented():
    names = re.findall(
        r"^    (\w+)", build_parser().format_help().partition("COMMAND\n")[2], re.MULTILINE
    )
    assert len(names) > 10
    assert [name for name in names if f"`{name}" not in text_of("reference.md")] == []
    assert [
        n for names in ROLES.values() for n in names if f"`{n}`" not in text_of("files.md").lower()
    ] == []


def test_every_param_is_documented():
    schema = Params.model_json_schema()
    keys = {
        key for part in (schema, *schema["$defs"].values()) for key in part.get("properties", ())
    }
    quoted = " ".join(re.findall(r"`(.*?)`", text_of("params.md")))
    assert keys <= set(re.findall(r"\w+", quoted))


def test_links_lead_to_pages_and_headings_that_exist():
    links = [
        (path.parent / file if file else path, heading)
        for page, path in PAGES.items()
        for file, heading in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)", text_of(page))
    ]
    assert links
    for file, heading in links:
        assert file.exists()
        if heading:
            titles = re.findall(r"^#+ (.*)", file.read_text(encoding="utf-8"), re.MULTILINE)
            assert heading in [re.sub(r"[^\w -]", "", t.lower()).replace(" ", "-") for t in titles]
