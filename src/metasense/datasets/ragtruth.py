"""RAGTruth: sources, several models' responses to each, and the spans that people found wrong."""

import json
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from metasense.datasets.data_files import DataFile
from metasense.datasets.seeds import rng_for
from metasense.errors import MetasenseError

RESPONSES = DataFile("ragtruth", "response", "jsonl")
SOURCES = DataFile("ragtruth", "source_info", "jsonl")


@dataclass(frozen=True)
class LabelledResponse:
    model: str
    text: str
    unsupported: list[tuple[int, int]]  # ranges of characters


@dataclass(frozen=True)
class LabelledSource:
    """`task` is QA, Summary or Data2txt. Only the first has a question."""

    name: str
    task: str
    question: str
    context: str
    responses: list[LabelledResponse]


def read_ragtruth(at_most: int, seed: int) -> list[LabelledSource]:
    """A draw of the sources that have responses, in the file's order."""
    responses = defaultdict(list)
    for place, row in _rows(RESPONSES, "source_id", "model", "response", "labels"):
        responses[str(row["source_id"])].append(_response(row, place))
    sources = []
    for _, row in _rows(SOURCES, "source_id", "task_type", "source_info"):
        name = str(row["source_id"])
        if name in responses:
            question, context = _question_and_context(row["source_info"])
            task = str(row["task_type"])
            sources.append(LabelledSource(name, task, question, context, responses[name]))
    if not sources:
        raise MetasenseError(f"{RESPONSES.locate()} has no response to a source of {SOURCES}.")
    drawn = rng_for(seed, "ragtruth").permutation(len(sources))[:at_most]
    return [sources[place] for place in sorted(drawn)]


def _rows(file: DataFile, *keys: str) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each with its place, for a message."""
    path = file.locate()
    for number, line in enumerate(path.read_bytes().splitlines(), 1):
        place = f"{path}, line {number}"
        try:
            if line.strip():
                row = json.loads(line)
                yield place, {key: row[key] for key in keys}
        except (KeyError, TypeError, ValueError) as error:
            wanted = ", ".join(keys)
            raise MetasenseError(f"{place} must be a JSON object with {wanted}.") from error


def _response(row: dict[str, Any], place: str) -> LabelledResponse:
    text = str(row["response"])
    try:
        spans = [(int(label["start"]), int(label["end"])) for label in row["labels"]]
    except (KeyError, TypeError, ValueError) as error:
        raise MetasenseError(f"{place}: each of its labels needs a start and an end.") from error
    if not all(0 <= start <= end <= len(text) for start, end in spans):
        raise MetasenseError(f"{place}: a label lies outside the response.")
    return LabelledResponse(str(row["model"]), text, spans)


def _question_and_context(source: Any) -> tuple[str, str]:
    if isinstance(source, str):
        return "", source
    if isinstance(source, dict) and source.keys() == {"question", "passages"}:
        return str(source["question"]), str(source["passages"])
    return "", json.dumps(source, ensure_ascii=False)
