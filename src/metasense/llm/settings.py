"""The `llm` section of the params."""

from typing import Self

from pydantic import Field, model_validator

from metasense.settings import Name, Seed, Settings, Text


class LoraSettings(Settings):
    rank: int = Field(8, ge=1)
    alpha: float = Field(16, gt=0)
    dropout: float = Field(0.1, ge=0, lt=1)
    targets: list[Text] = Field(["q_proj", "v_proj", "o_proj"], min_length=1)


class TrainingSettings(Settings):
    confidence_weight: float = Field(0.1, ge=0)  # the paper's alpha
    learning_rate: float = Field(3e-4, gt=0)
    epochs: int = Field(3, ge=1)
    batch_size: int = Field(2, ge=1)
    accumulation: int = Field(8, ge=1)
    warmup_steps: int = Field(100, ge=0)
    weight_decay: float = Field(0.01, ge=0)
    max_grad_norm: float = Field(1.0, gt=0)
    head_width: int = Field(128, ge=1)
    seed: Seed = 0


class LlmSettings(Settings):
    models: dict[Name, Text] = Field(min_length=1)
    tune: list[Name]
    max_length: int = Field(ge=16)
    batch_size: int = Field(ge=1)
    lora: LoraSettings
    training: TrainingSettings

    @model_validator(mode="after")
    def _tunes_known_models(self) -> Self:
        if unknown := [name for name in self.tune if name not in self.models]:
            raise ValueError(f"tune names {unknown[0]}, which is not among models")
        if len(set(self.tune)) < len(self.tune):
            raise ValueError("tune names a model twice")
        return self
