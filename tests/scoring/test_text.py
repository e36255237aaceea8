import numpy as np
import pytest

from metasense.scoring.cleaning import clean_text, cleaned
from metasense.scoring.flags import looks_cut
from metasense.scoring.head import doubtful_runs
from metasense.scoring.lexical import SourceIndex, word_features
from metasense.scoring.words import split_words


def words_with(feature, source, response):
    words = split_words(response)
    values = word_features(words, SourceIndex(source), "")[feature]
    return [word for word, value in zip(words.written, values, strict=True) if value]


def test_a_number_is_new_only_if_the_source_has_it_in_no_form():
    source = "It has 1,200 seats and 4.0 stars, and opens 9:00-17:30."
    response = "It has 1200 seats, four stars and 3 bars, and opens from 9 am to 5:30 pm."
    assert words_with("new", source, response) == ["3", "bars"]


def test_a_records_empty_and_false_fields_are_told_from_its_true_ones():
    source = '{"OutdoorSeating": null, "valet": false, "garage": true, "WiFi": "no"}'
    response = "It has outdoor tables and a valet. There is no WiFi, but a garage."
    assert words_with("affirms_null_field", source, response) == ["outdoor"]
    assert words_with("affirms_false_field", source, response) == ["valet"]
    assert words_with("denies_false_field", source, response) == ["WiFi"]
    assert words_with("affirms_true_field", source, response) == ["garage"]


def test_cleaning_keeps_the_way_back_to_the_original():
    original = "\ufeff \r\nA cafe\u0301\r\nin\xa0Rome \ud83d "
    clean = cleaned(original)
    assert clean.text == clean_text(original) == "A café\nin Rome ?"
    start, end = clean.original_range(2, 9)
    assert original[start:end] == "cafe\u0301\r\nin"
    assert clean.cleaned_range(start, end) == (2, 9)


def test_citation_markers_are_not_read():
    original = (
        "In Rome [1][2, 3]. Old[^4] [Doc 5](http://a.b/c)\u30104:0\u2020a.pdf\u3011 [1871] [sic]"
    )
    clean = cleaned(original)
    assert clean.text == "In Rome. Old [1871] [sic]"
    assert original[slice(*clean.original_range(9, 12))] == "Old"


def test_a_span_bridges_one_word_and_stops_with_its_sentence():
    text = "One two three four five six. Seven eight."
    doubt = np.array([0.6, 0.1, 0.7, 0.1, 0.1, 0.8, 0.9, 0.1])
    runs = doubtful_runs(split_words(text), doubt, 0.5)
    found = [(text[start:end], most) for start, end, most in runs]
    assert found == [("One two three", 0.7), ("six", 0.8), ("Seven", 0.9)]


@pytest.mark.parametrize(
    ("response", "is_cut"),
    [
        ("It sails from Pier 4. The crossing takes about", True),
        ("You can bring a", True),
        ("It takes bikes, dogs,", True),
        ("Run this:\n```python\nprint(1)", True),
        ("Paris", False),
        ("It sails from Pier 4. The crossing takes 25 minutes [2]", False),
        ("You need these. Bring them all:\n- a ticket\n- a coat", False),
        ("It is good. Rating: 4.5/5", False),
        ("It sails daily. See https://example.org/ferry", False),
        ("Run this:\n```python\nprint(1)\n```", False),
    ],
)
def test_a_cut_response_is_told_from_one_that_needs_no_full_stop(response, is_cut):
    assert looks_cut(response) == is_cut
