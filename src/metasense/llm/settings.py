"""The `llm` section of the params."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Literal, Self

from pydantic import Field, JsonValue, model_validator

from metasense.endpoints.settings import ClientSettings
from metasense.settings import Name, Seed, Settings, Text

if TYPE_CHECKING:
    from metasense.datasets.question import Question

# The prefixes of other systems' names in the answers' tables.
_RESERVED = ("base", "frozen", "prompted", "hosted")


class LoraSettings(Settings):
    rank: int = Field(8, ge=1)
    alpha: float = Field(16, gt=0)
    dropout: float = Field(0.1, ge=0, lt=1)
    targets: list[Text] = Field(["q_proj", "v_proj", "o_proj"], min_length=1)
    from_depth: float = Field(0, ge=0, lt=1)  # the share of the layers, from the first, left alone


class TrainingSettings(Settings):
    """The defaults are the paper's."""

    labels: Literal["set_values", "binary"] = "set_values"
    confidence_weight: float = Field(0.1, ge=0)  # the paper's alpha
    language_weight: float = Field(1, ge=0)
    anchor_weight: float = Field(0, ge=0)
    learning_rate: float = Field(3e-4, gt=0)
    epochs: int = Field(3, ge=1)
    batch_size: int = Field(2, ge=1)
    accumulation: int = Field(8, ge=1)
    warmup_steps: int = Field(100, ge=0)
    weight_decay: float = Field(0.01, ge=0)
    max_grad_norm: float = Field(1.0, gt=0)
    head_width: int = Field(128, ge=1)
    gradient_checkpointing: bool = False
    checkpoint_every: int = Field(20, ge=1)
    processes: int = Field(1, ge=1)
    seed: Seed = 0


_OUR_DEFAULTS: dict[str, dict[str, object]] = {
    "lora": {
        "dropout": 0,
        "targets": ["q_proj", "k_proj", "v_proj", "o_proj", "gate_proj", "up_proj", "down_proj"],
        "from_depth": 0.25,
    },
    "training": {
        "confidence_weight": 1,
        "language_weight": 0,
        "anchor_weight": 2,
        "learning_rate": 5e-4,
        "epochs": 1,
        "batch_size": 4,
        "accumulation": 4,
        "warmup_steps": 15,
    },
}


class Recipe(Settings):
    """Keys that `lora` and `training` leave out take the recipe's own values."""

    recipe: Literal["ours", "paper"] = "ours"
    lora: LoraSettings = LoraSettings()
    training: TrainingSettings = TrainingSettings()

    @model_validator(mode="before")
    @classmethod
    def _with_defaults(cls, given: object) -> object:
        if not isinstance(given, dict) or given.get("recipe", "ours") != "ours":
            return given
        completed = dict(given)
        for section, defaults in _OUR_DEFAULTS.items():
            changes = given.get(section, {})
            if isinstance(changes, dict):
                completed[section] = defaults | changes
        return completed

    @model_validator(mode="after")
    def _anchors_only_our_recipe(self) -> Self:
        if self.recipe == "paper" and self.training.anchor_weight:
            raise ValueError("the paper's recipe has no anchor, so anchor_weight must be 0")
        return self


class Tuned(Recipe):
    model: Name


class Limits(Settings):
    """The lengths are in tokens, of a prompt with its longest choice."""

    max_length: int = Field(256, ge=16)
    long_max_length: int = Field(1024, ge=16)
    max_new_tokens: int = Field(24, ge=1)
    batch_size: int = Field(16, ge=1)

    def longest(self, questions: Iterable["Question"]) -> int:
        return max(self.long_max_length if q.long else self.max_length for q in questions)

    @model_validator(mode="after")
    def _leaves_room_for_a_question(self) -> Self:
        if self.max_new_tokens > self.max_length // 2:
            raise ValueError("max_new_tokens may be half of max_length at most")
        return self


class PromptStyle(Settings):
    """How questions are put to a model. The defaults give `Question: …` and `Answer:` lines."""

    chat: bool = False  # through the model's chat template
    system: Text | None = None
    long_answers: bool = False  # no examples of short answers, and a line break ends nothing


PLAIN = PromptStyle()


class Hosted(ClientSettings):
    """A baseline behind OpenAI's chat API. `request: {}` leaves the temperature out."""

    request: dict[str, JsonValue] = Field({"temperature": 0})


class LlmSettings(Settings):
    models: dict[Name, Text] = Field(min_length=1)
    limits: Limits = Limits()
    calibration_items: int = Field(250, ge=1)
    tuned: dict[Name, Tuned]
    hosted: dict[Name, Hosted]

    @model_validator(mode="after")
    def _tunes_known_models(self) -> Self:
        for name, tuned in self.tuned.items():
            if tuned.model not in self.models:
                raise ValueError(f"tuned.{name} names {tuned.model}, which is not among models")
            if name in _RESERVED:
                raise ValueError(f"{name} is the name of a baseline, so rename it in tuned")
        return self
