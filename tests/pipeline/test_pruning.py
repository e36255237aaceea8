from pathlib import Path

import mlflow
import pytest

from metasense.errors import MetasenseError
from metasense.selection import Arbiter
from metasense.tracking import outbox, store
from metasense.tracking.pruning import versions_to_keep
from metasense.tracking.record import Record, arbiter_model

NAME = "metasense-arbiter-mine"


def register(number):
    model = arbiter_model("mine", "arbiter.json", ["a", "b"], predictions=False)
    record = Record(key="k", name="mine", started=1, finished=number, models=[model])
    outbox.post(record, {"arbiter.json": Path("arbiter.json")})
    outbox.send()


@pytest.mark.slow
def test_old_versions_go_with_their_files_but_not_those_in_use(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Arbiter(["a", "b"]).save("arbiter.json")
    client, _ = store.connect()

    def versions():
        return sorted(int(v.version) for v in client.search_model_versions(f"name = '{NAME}'"))

    for number in range(1, 4):
        register(number)
    assert versions() == [1, 2, 3]
    client.set_registered_model_alias(NAME, "champion", "1")
    client.copy_model_version(f"models:/{NAME}/2", "production")
    monkeypatch.setenv("METASENSE_KEEP_VERSIONS", "1")
    register(4)
    assert versions() == [1, 2, 4]
    assert len(list(tmp_path.rglob("MLmodel"))) == 3
    for uri in (f"models:/{NAME}@champion", "models:/production/1"):
        assert mlflow.models.get_model_info(uri).signature


@pytest.mark.parametrize("text", ["0", "-1", "all"])
def test_a_number_of_versions_that_would_delete_all_is_refused(monkeypatch, text):
    monkeypatch.setenv("METASENSE_KEEP_VERSIONS", text)
    with pytest.raises(MetasenseError, match="whole number from 1"):
        versions_to_keep(None)
