"""The `tables` section of the params: streams of rows, texts or questions from users' files."""

from typing import Literal, Self

from pydantic import Field, model_validator

from metasense.settings import Count, Name, Seed, Settings, Text

_KEYS_OF_A_TABLE = {"label", "extra_classes", "id", "text", "ignore", "probe", "order"}


class TableStreamSettings(Settings):
    # Either is inside a folder that DVC watches.
    file: str | None = Field(None, pattern=r"^tables/[^/]+$")
    questions: str | None = Field(None, pattern=r"^questions/[^/]+$")
    label: Text | None = None
    extra_classes: list[Text] = Field(default_factory=list)  # that look like gaps, as NA does
    id: Text | None = None  # the column that names the items, in place of their rows' numbers
    text: Text | None = None  # the one column that experts read, in place of the whole row
    ignore: list[str] = Field(default_factory=list)
    items: Count = "all"
    probe: int = Field(0, ge=0)  # further rows, never in the stream, that experts learn from
    order: Literal["shuffled", "as_written"] = "shuffled"

    @property
    def kind(self) -> Literal["texts", "rows", "questions"]:
        if self.questions:
            return "questions"
        return "texts" if self.text else "rows"

    @property
    def length(self) -> int | None:
        """None where only the data can tell."""
        return None if self.items == "all" else self.items

    @model_validator(mode="after")
    def _is_one_source(self) -> Self:
        if bool(self.file) == bool(self.questions):
            raise ValueError("a stream needs either `file`, in tables/, or `questions`")
        if self.questions and (keys := self.model_fields_set & _KEYS_OF_A_TABLE):
            raise ValueError(f"{min(keys)} goes with `file`")
        if self.file and not self.label:
            raise ValueError("`label` must name the column of the right classes")
        if self.text and self.text == self.label:
            raise ValueError("`text` and `label` must be different columns")
        if self.items == 0:
            raise ValueError("items must be 1 or more")
        return self


class TableSettings(Settings):
    seed: Seed = 0
    streams: dict[Name, TableStreamSettings] = Field(min_length=1)
