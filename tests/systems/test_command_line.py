"""What the shells and file systems of Windows and macOS do differently."""

import io
import shutil
import sys

from metasense.cli import main

from import_graph import ROOT

ANSWERS = ROOT / "examples/answers.csv"


def test_a_pattern_that_the_shell_left_is_expanded_and_its_files_are_protected(tmp_path, capsys):
    answers = shutil.copy(ANSWERS, tmp_path)
    assert main(["describe", str(tmp_path / "*.csv")]) == 0
    assert main(["replay", str(tmp_path / "*.csv"), "--out", answers]) == 1
    assert "would replace" in capsys.readouterr().err


def test_an_input_is_protected_under_another_of_its_names(tmp_path, capsys):
    answers = shutil.copy(ANSWERS, tmp_path)
    if not (other := tmp_path / "Answers.csv").exists():
        other.hardlink_to(answers)
    assert main(["replay", answers, "--out", str(other)]) == 1
    assert "would replace" in capsys.readouterr().err


def test_pipes_get_utf_8_on_windows(monkeypatch):
    from metasense.cli import describe

    pipe = io.TextIOWrapper(io.BytesIO(), encoding="cp1252", write_through=True)
    with monkeypatch.context() as patch:
        patch.setattr(describe, "run", lambda _: print("−2.2", end=""))
        patch.setattr(sys, "stdout", pipe)
        patch.setattr(sys, "platform", "win32")
        main(["describe", "any.csv"])
    assert pipe.buffer.getvalue().decode() == "−2.2"
