"""The `questions` section of the params."""

from typing import Annotated, Literal, Self

from pydantic import ValidatorFunctionWrapHandler, WrapValidator, model_validator

from metasense.settings import Seed, Settings

QuestionSource = Literal[
    "generated", "arc_easy", "arc_challenge", "truthfulqa", "commonsense_qa", "mmlu", "hellaswag"
]
# In the order that they claim questions: one in the test split is in no other.
SPLITS = ("test", "validation", "train")


def _count(value: object, _: ValidatorFunctionWrapHandler) -> object:
    if value != "all" and not (type(value) is int and value >= 0):
        raise ValueError("must be a whole number from 0, or all")
    return value


Count = Annotated[int | Literal["all"], WrapValidator(_count)]


class SplitCounts(Settings):
    train: Count = 0
    validation: Count = 0
    test: Count = 0

    def of(self, split: str) -> int | Literal["all"]:
        return getattr(self, split)


class QuestionSettings(Settings):
    seed: Seed = 0
    sources: dict[QuestionSource, SplitCounts]

    @model_validator(mode="after")
    def _fills_every_split(self) -> Self:
        for split in SPLITS:
            if not any(counts.of(split) for counts in self.sources.values()):
                raise ValueError(f"some source must give {split} questions")
            if self.sources.get("generated", SplitCounts()).of(split) == "all":
                raise ValueError(f"generated questions never run out, so give {split} a number")
        return self
