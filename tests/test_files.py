import errno
import json
import os
from pathlib import Path, PureWindowsPath

import pytest

from metasense.files import atomic, in_order, strict_json, write_text
from metasense.fingerprints import sha256


@pytest.mark.parametrize("name", ["file.txt", "folder/file.txt"])
def test_a_failed_write_keeps_the_old_output_and_leaves_no_litter(tmp_path, name):
    write_text(tmp_path / name, "old")
    target = tmp_path / name.split("/")[0]

    def fail_half_way():
        with atomic(target) as draft:
            write_text(draft.parent / name, "new")
            raise OSError("disk full")

    with pytest.raises(OSError, match="disk full"):
        fail_half_way()
    assert (tmp_path / name).read_text() == "old"
    assert list(tmp_path.iterdir()) == [target]


def test_a_new_folder_replaces_the_old_one_whole(tmp_path):
    write_text(tmp_path / "out/stale.txt", "old")
    with atomic(tmp_path / "out") as draft:
        write_text(draft / "fresh.txt", "new")
    assert [path.name for path in (tmp_path / "out").iterdir()] == ["fresh.txt"]


def test_json_has_null_for_numbers_that_are_not_finite():
    assert json.loads(strict_json({"a": [float("nan"), 1.5, float("inf")]})) == {
        "a": [None, 1.5, None]
    }


@pytest.mark.parametrize("name", ["out", "out/file.txt"])
def test_an_output_that_is_open_elsewhere_is_named_and_kept(tmp_path, monkeypatch, name):
    """Windows refuses the rename."""

    def refuse(draft, target):
        raise PermissionError(errno.EACCES, "Access is denied", str(draft))

    write_text(tmp_path / name, "old")
    monkeypatch.setattr(Path, "replace", refuse)
    with (
        pytest.raises(PermissionError, match="close it") as raised,
        atomic(tmp_path / "out") as new,
    ):
        new.write_text("new")
    assert raised.value.filename == str(tmp_path / "out")
    assert (tmp_path / name).read_text() == "old"


def test_only_a_file_that_is_open_for_writing_is_flushed(tmp_path, monkeypatch):
    """Windows flushes no other. Writing nothing fails in the same case on every system."""
    written = []
    monkeypatch.setattr(os, "fsync", lambda descriptor: written.append(os.write(descriptor, b"")))
    write_text(tmp_path / "file.txt", "one\ntwo ′\n")
    assert written == [0]
    assert (tmp_path / "file.txt").read_bytes() == b"one\ntwo \xe2\x80\xb2\n"


def test_files_come_in_one_order_on_every_system():
    paths = map(PureWindowsPath, ["a.csv", "B.csv", "a/z.csv"])
    assert [path.as_posix() for path in in_order(paths)] == ["B.csv", "a/z.csv", "a.csv"]


def test_what_finder_and_explorer_leave_in_a_folder_does_not_change_it(tmp_path):
    write_text(tmp_path / "cats/1.png", "a cat")
    before = sha256(tmp_path)
    for name in (".DS_Store", "._1.png", "Thumbs.db", "desktop.ini"):
        write_text(tmp_path / "cats" / name, "litter")
    assert sha256(tmp_path) == before
