"""One entry of the `experts` section of the params."""

from typing import Literal, Self

from pydantic import Field, model_validator

from metasense.settings import Settings, Text


class ExpertSettings(Settings):
    backend: Literal["torchvision", "timm", "open_clip", "transformers"]
    model: Text
    weights: Text | None = None
    head: Literal["probe", "zero_shot"] = "probe"
    prompt: Text = "a photo of a {}."
    batch_size: int = Field(16, ge=1)

    @model_validator(mode="after")
    def _fits_the_backend(self) -> Self:
        if self.head == "zero_shot" and self.backend in ("torchvision", "timm"):
            raise ValueError(f"{self.backend} models read no text, so head must be probe")
        if self.weights is None and self.backend in ("torchvision", "open_clip"):
            raise ValueError(f"the {self.backend} back end needs `weights` beside `model`")
        if self.weights is not None and self.backend == "transformers":
            raise ValueError("a transformers model brings its own weights; name it in `model`")
        if "{}" not in self.prompt:
            raise ValueError("prompt needs {} where the class name goes")
        return self
