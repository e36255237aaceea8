"""With the shipped head and its real reader."""

import json
from pathlib import Path

import pandas as pd
import pytest
import safetensors.numpy
from safetensors import safe_open

from metasense.cli import main
from metasense.errors import MetasenseError
from metasense.llm.response_confidence import ResponseConfidence
from metasense.scoring import Score, Scorer, reader
from metasense.scoring.scorer import SHIPPED

from import_graph import ROOT

SOUND, INVENTED, CUT = map(json.loads, (ROOT / "examples/responses.jsonl").read_text().splitlines())
STORED = Path(__file__).parent / "stored/head-1.safetensors"


@pytest.fixture(scope="module")
def scorer():
    return Scorer(precision="fp32")


def test_an_invented_claim_is_marked_however_the_text_is_stored(scorer):
    plain = INVENTED | {"response": INVENTED["response"].replace("pm. ", "pm.\n")}
    from_windows = plain | {"response": "\ufeff " + plain["response"].replace("\n", "\r\n")}
    empty = SOUND | {"response": " "}
    citing = SOUND | {"response": SOUND["response"].replace(".", " [1].")}
    sound, cited, blank, invented, same = scorer.score([SOUND, citing, empty, plain, from_windows])
    assert cited.confidence == pytest.approx(sound.confidence, abs=1e-3)
    assert sound.confidence > 0.7 > 0.3 > invented.confidence
    assert (sound.spans, sound.flags, invented.flags) == ([], [], [])
    assert blank == Score(0.0, [], ["empty"])
    assert any("Seaways" in span.text for span in invented.spans)
    assert all(span.start >= plain["response"].index("Bicycles") for span in invented.spans)
    assert same.confidence == pytest.approx(invented.confidence, abs=1e-3)
    marked = [from_windows["response"][span.start : span.end] for span in same.spans]
    assert marked == [span.text for span in invented.spans]


@pytest.mark.slow
def test_other_languages_code_and_cut_texts_are_flagged(scorer):
    german = "Die Fähre legt alle vierzig Minuten ab, und Fahrräder werden kostenlos befördert."
    rows = [
        SOUND | {"response": german},
        SOUND | {"context": german},
        SOUND | {"response": "def reverse(text):\n    return text[::-1]"},
        SOUND | {"finish_reason": "length"},
        CUT | {"finish_reason": "stop"},
        SOUND | {"question": "Please tell me this. " * 60 + SOUND["question"]},
    ]
    flags = [score.flags for score in scorer.score(rows)]
    assert flags[:5] == [*[["unfamiliar_input"]] * 3, ["answer_cut"], []]
    assert "input_cut" in flags[5]


@pytest.mark.slow
def test_support_at_the_end_of_a_long_source_is_found(scorer, monkeypatch):
    monkeypatch.setattr(reader, "SOURCE_PART", 400)
    filler = [f"On day {day}, the council met and debated the new library." for day in range(30)]
    rows = [SOUND | {"context": filler + SOUND["context"]}, SOUND | {"context": filler}]
    supported, unsupported = scorer.score(rows)
    assert "read_in_parts" in supported.flags
    assert supported.confidence > 0.5 > unsupported.confidence


def test_rows_without_a_context_go_to_the_model_and_make_a_trial_table(
    reader_folder, tmp_path, capsys
):
    answers = ["=1+1", "Rome", "", "Paris, surely."]
    grades = [False, False, None, True]
    rows = pd.DataFrame({"question": "Capital?", "response": answers, "correct": grades})
    rows.assign(model="m").to_csv(file := tmp_path / "rows.csv")
    out = tmp_path / "trials.csv"
    assert main(["score", str(file), "--model", reader_folder, "--out", str(out), "--json"]) == 0
    scores = json.loads(capsys.readouterr().out)
    asked = [[{"role": "user", "content": "Capital?"}]] * 4
    expected = ResponseConfidence(reader_folder).score(asked, answers)
    assert [score["confidence"] for score in scores] == [one.confidence for one in expected]
    assert [score["flags"] for score in scores] == [one.flags for one in expected]
    assert pd.read_csv(out)["response_text"][0] == "'=1+1"
    assert main(["describe", str(out), "--json"]) == 0
    roles = json.loads(capsys.readouterr().out)["roles"]
    assert {"item", "expert", "confidence", "correct", "input"} <= roles.keys()

    rows.drop(columns="correct").assign(context="[]").to_csv(file)
    assert main(["score", str(file), "--model", reader_folder, "--out", str(out)]) == 0
    assert "empty_context is on 3 of 4" in capsys.readouterr().err
    assert set(pd.read_csv(out)["expert"]) == {"model (no context)"}
    assert pd.read_csv(f"{out}.1.bak")["correct"].count() == 3


@pytest.mark.slow
def test_a_stored_head_of_format_1_gives_its_scores():
    sound, invented = Scorer(head=STORED, precision="fp32").score([SOUND, INVENTED])
    assert (sound.confidence, invented.confidence) == pytest.approx((0.94, 0.06), abs=0.01)


def test_a_newer_head_and_another_reader_are_refused(reader_folder, tmp_path):
    with safe_open(SHIPPED, "numpy") as file:
        ((key, card),) = file.metadata().items()
    newer = {key: json.dumps(json.loads(card) | {"format": 99})}
    path = tmp_path / "newer.safetensors"
    safetensors.numpy.save_file(safetensors.numpy.load_file(SHIPPED), path, newer)
    with pytest.raises(MetasenseError, match="format 99"):
        Scorer(head=path).score([SOUND])
    with pytest.raises(MetasenseError, match="does not have the weights"):
        Scorer(reader=reader_folder).score([SOUND])


@pytest.mark.parametrize("rows", [SOUND, "text", ["text"], [{"question": "Where?"}]])
def test_what_is_no_list_of_rows_is_refused(rows, scorer):
    with pytest.raises(MetasenseError, match=r"list of rows|Row 1"):
        scorer.score(rows)
