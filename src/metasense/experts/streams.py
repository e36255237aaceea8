"""A stream of items with its labels, as the pipeline puts it to an expert."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import pandas as pd

from metasense.datasets.grading import is_right, normalised
from metasense.datasets.image_set import ImageSet
from metasense.datasets.question import Question
from metasense.datasets.table_streams import TableStream
from metasense.experts.answers import trial_frame
from metasense.experts.expert import ExpertAnswer, ExpertItem, ExpertQuestion


@dataclass(frozen=True)
class LabelledStream:
    classes: list[str]
    items: list[ExpertItem]
    labels: list[str]
    domains: list[str]
    examples: list[ExpertItem]  # kept out of the stream, for experts to learn from
    example_labels: list[str]
    questions: list[Question] = field(default_factory=list)  # where the items are questions

    def graded(self, expert: str, answers: Sequence[ExpertAnswer]) -> pd.DataFrame:
        """A trial for each of these answers to the items."""
        frame = trial_frame(expert, self.items, self.labels, answers)
        frame.insert(frame.columns.get_loc("label") + 1, "domain", self.domains)
        if not self.questions:
            return frame
        said = [answer.prediction for answer in answers]
        frame["correct"] = list(map(_is_right, said, self.questions))
        frame["prediction"] = list(map(comparable, said, self.items))
        # Many wordings are right, so a reader must not grade by comparing with this one.
        return frame.rename(columns={"label": "reference"}).assign(probabilities=None)


def comparable(prediction: str | None, item: ExpertItem) -> str | None:
    """Free answers that differ only in case, articles or punctuation agree."""
    is_free = isinstance(item.content, ExpertQuestion) and not item.content.choices
    return normalised(prediction) if prediction and is_free else prediction


def input_of(item: ExpertItem) -> str | None:
    """The text that a policy may read. An image or a table's row has none."""
    if isinstance(item.content, ExpertQuestion):
        return item.content.text
    return item.content if isinstance(item.content, str) else None


def _is_right(prediction: str | None, question: Question) -> bool:
    if question.choices:
        return prediction == question.choices[question.answer]
    return prediction is not None and is_right(prediction, question)


def streams_of_images(images: ImageSet) -> dict[str, LabelledStream]:
    pool = images.pool
    items = {name: ExpertItem(name, encoded) for name, encoded in pool["image"].items()}
    return {
        name: LabelledStream(
            classes=stream.classes,
            items=[items[item] for item in stream.items],
            labels=pool.loc[stream.items, "label"].tolist(),
            domains=pool.loc[stream.items, "domain"].tolist(),
            examples=[items[item] for item in stream.probe_items],
            example_labels=pool.loc[stream.probe_items, "label"].tolist(),
        )
        for name, stream in images.streams.items()
    }


def stream_of_table(name: str, stream: TableStream) -> LabelledStream:
    if not stream.classes:
        return _stream_of_questions([Question(**entry["content"]) for entry in stream.items])
    return LabelledStream(
        classes=stream.classes,
        items=[ExpertItem(entry["item"], entry["content"]) for entry in stream.items],
        labels=[entry["label"] for entry in stream.items],
        domains=[name] * len(stream.items),
        examples=[ExpertItem(entry["item"], entry["content"]) for entry in stream.probe_items],
        example_labels=[entry["label"] for entry in stream.probe_items],
    )


def _stream_of_questions(questions: list[Question]) -> LabelledStream:
    return LabelledStream(
        classes=[],
        items=[
            ExpertItem(q.item, ExpertQuestion(q.in_context, tuple(q.choices))) for q in questions
        ],
        labels=[q.choices[q.answer] if q.choices else q.references[0] for q in questions],
        domains=[question.form for question in questions],
        examples=[],
        example_labels=[],
        questions=questions,
    )
