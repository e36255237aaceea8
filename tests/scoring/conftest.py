import json

import numpy as np
import pytest

from metasense.scoring.reader import Reader

from tiny_models import CPU, save_language_model


@pytest.fixture(scope="session")
def reader_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("reader")
    return save_language_model("llama", folder, num_hidden_layers=5, max_position_embeddings=4096)


@pytest.fixture(scope="session")
def reader(reader_folder):
    return Reader(reader_folder, CPU)


@pytest.fixture
def write_ragtruth(tmp_path, monkeypatch):
    """Writes RAGTruth's two files about pets. An unsupported response adds a made-up sentence."""

    def write(n_sources, *, true_labels=True):
        rng, sources, responses = np.random.default_rng(0), [], []
        for number in range(n_sources):
            pet, other = rng.choice(["cat", "cow", "crab", "dog", "hen", "owl"], 2, replace=False)
            food, wrong = rng.choice(["figs", "hay", "nuts", "rice", "peas"], 2, replace=False)
            text = f"The {pet} eats {food}. It sleeps all day."
            asked = {"question": "What does it eat?", "passages": text}
            task, info = ("QA", asked) if number % 2 else ("Summary", text)
            sources.append({"source_id": number, "task_type": task, "source_info": info})
            opening = f"The {pet} eats {food}. "
            for model, rest in (("a", "It sleeps all day"), ("b", f"One {other} hid {wrong}")):
                is_marked = model == "b" if true_labels else rng.random() < 0.5
                labels = [{"start": len(opening), "end": len(opening + rest)}] if is_marked else []
                row = {"source_id": number, "model": model, "labels": labels}
                responses.append(row | {"response": f"{opening}{rest}."})
        folder = tmp_path / "public/ragtruth"
        folder.mkdir(parents=True, exist_ok=True)
        for name, rows in (("source_info", sources), ("response", responses)):
            (folder / f"{name}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
        monkeypatch.setenv("METASENSE_DATA_DIR", str(folder.parent))
        return folder

    return write
