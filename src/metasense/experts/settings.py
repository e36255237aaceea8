"""One entry of the `experts` section of the params."""

from typing import Literal, Self

from pydantic import Field, model_validator

from metasense.settings import Settings, Text


class ExpertSettings(Settings):
    backend: Literal["torchvision", "timm", "open_clip", "transformers", "python"]
    model: Text
    weights: Text | None = None
    head: Literal["probe", "zero_shot", "classifier"] = "probe"
    classes: list[Text | int] | None = Field(None, min_length=2)  # of the classifier's outputs
    prompt: Text = "a photo of a {}."
    batch_size: int = Field(16, ge=1)

    @model_validator(mode="after")
    def _fits_the_backend(self) -> Self:
        if self.head == "zero_shot" and self.backend in ("torchvision", "timm", "python"):
            raise ValueError(f"{self.backend} models read no text, so head cannot be zero_shot")
        if self.head == "classifier" and self.backend == "open_clip":
            raise ValueError("open_clip models have no classifier; head is probe or zero_shot")
        if self.head == "classifier" and self.backend in ("torchvision", "python"):
            if not self.classes:
                raise ValueError("`classes` must name the classifier's outputs, in order")
        elif self.classes and self.head != "classifier":
            raise ValueError("`classes` goes with head: classifier")
        if self.backend == "python" and not self.model.rpartition(":")[0]:
            raise ValueError("model must be FILE.py:FUNCTION or MODULE:FUNCTION")
        by_architecture = self.backend == "open_clip" and "/" not in self.model
        if self.weights is None and (self.backend == "torchvision" or by_architecture):
            raise ValueError(f"the {self.backend} back end needs `weights` beside `model`")
        if self.weights is not None and self.backend in ("transformers", "python"):
            raise ValueError(f"a {self.backend} model brings its own weights; name it in `model`")
        if "{}" not in self.prompt:
            raise ValueError("prompt needs {} where the class name goes")
        return self
