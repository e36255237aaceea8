import json

import pytest

from metasense.files import atomic, strict_json, write_text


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
