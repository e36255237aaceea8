"""One entry of the `experts` section of the params."""

from dataclasses import dataclass
from typing import Any, Literal, Self

from pydantic import Field, model_validator

from metasense.settings import Settings, Text

ItemKind = Literal["images", "texts", "rows", "questions"]


@dataclass(frozen=True)
class Backend:
    """What the params must know of a back end, without importing its library."""

    answers: tuple[ItemKind, ...]
    keys: tuple[str, ...]  # those of _OPTIONAL_KEYS that it takes
    uses_torch: bool = True


_OPTIONAL_KEYS = ("weights", "head", "classes", "prompt", "options", "trusted")
_HEAD_KEYS = ("head", "classes", "prompt")
BACKENDS = {
    "torchvision": Backend(("images",), ("weights", *_HEAD_KEYS)),
    "timm": Backend(("images",), ("weights", *_HEAD_KEYS)),
    "open_clip": Backend(("images",), ("weights", *_HEAD_KEYS)),
    "transformers": Backend(("images",), _HEAD_KEYS),
    "python": Backend(("images",), _HEAD_KEYS),
    "transformers_text": Backend(("texts",), _HEAD_KEYS),
    "language_model": Backend(("texts", "rows", "questions"), ("prompt",)),
    "endpoint": Backend(("texts", "rows", "questions"), ("prompt",), uses_torch=False),
    "sklearn": Backend(("texts", "rows"), ("classes", "options", "trusted"), uses_torch=False),
    "custom": Backend(("images", "texts", "rows", "questions"), ("options",), uses_torch=False),
}


class ExpertSettings(Settings):
    backend: Literal[
        "torchvision", "timm", "open_clip", "transformers", "python",
        "transformers_text", "language_model", "endpoint", "sklearn", "custom",
    ]  # fmt: skip
    model: Text
    weights: Text | None = None
    head: Literal["probe", "zero_shot", "classifier"] = "probe"
    classes: list[Text | int] | None = Field(None, min_length=2)  # of the classifier's outputs
    prompt: Text | None = "a photo of a {}."
    batch_size: int = Field(16, ge=1)
    options: dict[str, Any] = Field(default_factory=dict)  # keywords for the expert's class
    trusted: list[Text] = Field(default_factory=list)  # further types that a .skops file may hold
    cost: float | None = Field(None, gt=0)  # of an item, in place of what is measured

    @property
    def is_user_code(self) -> bool:
        return self.backend in ("python", "custom") or (
            self.backend == "sklearn" and ":" in self.model and not self.model.endswith(".skops")
        )

    @property
    def learns_from_examples(self) -> bool:
        return self.has_probe or (self.backend == "sklearn" and not self.model.endswith(".skops"))

    @property
    def has_probe(self) -> bool:
        return self.head == "probe" and "head" in BACKENDS[self.backend].keys

    @model_validator(mode="before")
    @classmethod
    def _has_no_photo_prompt_without_images(cls, given: Any) -> Any:
        """Each of the other back ends has a default of its own, which None stands for."""
        backend = BACKENDS.get(str(given.get("backend"))) if isinstance(given, dict) else None
        if backend and backend.answers != ("images",):
            return {"prompt": None} | given
        return given

    @model_validator(mode="after")
    def _names_user_code_rightly(self) -> Self:
        if self.is_user_code and not self.model.rpartition(":")[0]:
            name = "CLASS" if self.backend == "custom" else "FUNCTION"
            raise ValueError(f"model must be FILE.py:{name} or MODULE:{name}")
        return self

    @model_validator(mode="after")
    def _has_its_back_ends_keys(self) -> Self:
        for key in _OPTIONAL_KEYS:
            default = ExpertSettings.model_fields[key].get_default(call_default_factory=True)
            if key in BACKENDS[self.backend].keys or getattr(self, key) in (default, None):
                continue
            if self.backend == "custom":
                raise ValueError(f"a custom expert has no `{key}`; its class takes `options`")
            if key == "weights":
                raise ValueError(
                    f"a {self.backend} model brings its own weights; name it in `model`"
                )
            takers = " or ".join(name for name, other in BACKENDS.items() if key in other.keys)
            raise ValueError(f"`{key}` goes with backend: {takers}")
        return self

    @model_validator(mode="after")
    def _has_a_head_that_fits(self) -> Self:
        if self.head == "zero_shot" and self.backend in ("torchvision", "timm", "python"):
            raise ValueError(f"{self.backend} models read no text, so head cannot be zero_shot")
        if self.head == "classifier" and self.backend == "open_clip":
            raise ValueError("open_clip models have no classifier; head is probe or zero_shot")
        outputs_are_unnamed = self.backend in ("torchvision", "python")
        if self.head == "classifier" and outputs_are_unnamed and not self.classes:
            raise ValueError("`classes` must name the classifier's outputs, in order")
        is_saved_estimator = self.backend == "sklearn" and self.model.endswith(".skops")
        if self.classes and self.head != "classifier" and not is_saved_estimator:
            raise ValueError("`classes` goes with head: classifier, or with a .skops file")
        if self.options and is_saved_estimator:
            raise ValueError("a .skops file is fitted already, so it takes no `options`")
        if self.prompt is not None and "{}" not in self.prompt:
            filler = "class name" if "head" in BACKENDS[self.backend].keys else "item"
            raise ValueError(f"prompt needs {{}} where the {filler} goes")
        return self

    @model_validator(mode="after")
    def _has_weights_where_needed(self) -> Self:
        by_architecture = self.backend == "open_clip" and "/" not in self.model
        if self.weights is None and (self.backend == "torchvision" or by_architecture):
            raise ValueError(f"the {self.backend} back end needs `weights` beside `model`")
        return self
