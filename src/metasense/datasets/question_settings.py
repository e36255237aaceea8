"""The `questions` section of the params."""

from typing import Literal, Self

from pydantic import Field, model_validator

from metasense.settings import Count, Name, Seed, Settings

BUILT_IN = (
    "generated", "arc_easy", "arc_challenge", "truthfulqa", "commonsense_qa", "mmlu", "hellaswag",
    "nq_open",
)  # fmt: skip
# Params of earlier releases name it, as questions to answer with Yes or No. It gives none now.
RETIRED = "ragtruth"
# In the order that they claim questions: one in the test split is in no other.
SPLITS = ("test", "validation", "train")


class SplitCounts(Settings):
    train: Count = 0
    validation: Count = 0
    test: Count = 0

    def of(self, split: str) -> int | Literal["all"]:
        return getattr(self, split)


class SourceSettings(SplitCounts):
    # Inside the folder that DVC watches.
    file: str | None = Field(None, pattern=r"^questions/[^/]+$")


class ExampleSettings(Settings):
    count: int = Field(4000, ge=10)
    truthfulqa: bool = True


class QuestionSettings(Settings):
    seed: Seed = 0
    sources: dict[Name, SourceSettings]
    free_form: SplitCounts = SplitCounts()
    examples: ExampleSettings | None = None

    @property
    def drawn_from(self) -> dict[str, SourceSettings]:
        return {name: source for name, source in self.sources.items() if name != RETIRED}

    @model_validator(mode="after")
    def _fills_every_split(self) -> Self:
        for name, source in self.sources.items():
            if (name in (*BUILT_IN, RETIRED)) == bool(source.file):
                raise ValueError(
                    f"{name} must be one of {', '.join(BUILT_IN)}, or a new name with a file"
                )
        for split in SPLITS:
            if not any(counts.of(split) for counts in self.drawn_from.values()):
                raise ValueError(f"some source must give {split} questions")
            if self.sources.get("generated", SplitCounts()).of(split) == "all":
                raise ValueError(f"generated questions never run out, so give {split} a number")
        return self
