"""The options of policies and replays, and their sections of the params."""

from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    Field,
    TypeAdapter,
    ValidationError,
    field_validator,
    model_validator,
)

from metasense.errors import MetasenseError
from metasense.settings import Name, Seed, Settings

FeedbackKind = Literal["full", "chosen", "paper"]
Pair = Annotated[list[Name], Field(min_length=2, max_length=2)]


class LinUCBSettings(Settings):
    alpha: float = Field(0.5, ge=0, le=1e6)


class LinTSSettings(Settings):
    sigma: float = Field(0.5, ge=0, le=1e6)
    epsilon: float = Field(1e-6, ge=0, le=1e6)


class PolicySettings(LinUCBSettings, LinTSSettings):
    """What any policy may read. docs/selection.md explains each."""

    feedback: FeedbackKind | None = None  # the policy's own where absent
    burn_in: int = Field(100, ge=0, le=10**12)
    memory: float = Field(1000.0, ge=20, le=1e9)
    window: int = Field(100, ge=20, le=100_000)
    update_every: int = Field(50, ge=1, le=100_000)
    budget: float | None = Field(None, gt=0)
    seed: Seed = 0


class RunSettings(PolicySettings):
    """A replay also sets how late the labels come, and what share of them comes."""

    delay: int = Field(0, ge=0)
    labelled: float = Field(1, ge=0, le=1)


# A sweep's runs are scored on the same items, and its seeds are averaged.
SWEPT = tuple(name for name in RunSettings.model_fields if name not in ("burn_in", "seed"))


class LinTSRuns(LinTSSettings):
    runs: int = Field(5, ge=1)


class StreamReplay(Settings):
    checkpoints: list[int] | None = Field(None, min_length=1)  # the stream's end where absent
    pairs: list[Pair] | None = Field(None, min_length=1)  # every pair where absent


def _registered_policy(name: str) -> str:
    # Imported here, since the policies import these settings.
    from metasense.selection.policies import POLICIES, Hindsight

    live = [other for other, policy in POLICIES.items() if not issubclass(policy, Hindsight)]
    if name not in live:
        raise ValueError(f"must be one of {', '.join(live)}")
    return name


class ReplaySettings(Settings):
    """The `replay` section of the params. `policy` and `budget` are the registered arbiter's."""

    policy: Annotated[str, AfterValidator(_registered_policy)] = "metacognitive"
    budget: float | None = Field(None, gt=0)  # in multiples of the dearest expert's cost
    linucb: LinUCBSettings = LinUCBSettings()
    lints: LinTSRuns = LinTSRuns()
    seed: Seed = 0
    streams: dict[Name, StreamReplay] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _has_budget_if_needed(self) -> Self:
        if self.budget is None and "policy" not in self.model_fields_set:
            return self
        from metasense.selection.policies import POLICIES

        policy = POLICIES[self.policy]
        uses_budget = "budget" in policy.uses_settings
        if uses_budget and policy.needs_budget and self.budget is None:
            raise ValueError(f"the policy {self.policy} needs a budget, such as 0.5")
        if self.budget is not None and not uses_budget:
            raise ValueError(f"the policy {self.policy} runs every expert, so it takes no budget")
        return self

    def of(self, stream: str) -> StreamReplay:
        return self.streams.get(stream, StreamReplay())


def _selecting_policy(name: str) -> str:
    # Imported here, since the policies import these settings.
    from metasense.selection.policies import is_reference, policy_class

    if is_reference(name):
        return name  # the stage loads it: to read the params runs no code
    try:
        if "budget" in policy_class(name).uses_settings:
            raise ValueError("the cascade has a section of its own")
    except MetasenseError as error:
        raise ValueError(str(error).rstrip(".")) from error
    return name


class SweepSettings(Settings):
    """The `sweep` section of the params."""

    pools: list[Literal["pairs", "all"] | Annotated[list[Name], Field(min_length=1)]] = Field(
        ["pairs", "all"], min_length=1
    )
    policies: list[Annotated[str, AfterValidator(_selecting_policy)]] | None = Field(
        None, min_length=1
    )  # every one where absent
    grid: dict[str, Annotated[list[Any], Field(min_length=1)]] = Field(
        {"feedback": ["full", "chosen"]}
    )
    seeds: int = Field(5, ge=1)
    seed: Seed = 0

    @field_validator("grid")
    @classmethod
    def _holds_settings(cls, grid: dict[str, list[Any]]) -> dict[str, list[Any]]:
        for name, values in grid.items():
            if name not in SWEPT or name == "budget":
                known = ", ".join(other for other in SWEPT if other != "budget")
                raise ValueError(f"{name} is not among {known}")
            try:
                TypeAdapter(list[RunSettings]).validate_python([{name: v} for v in values])
            except ValidationError as error:
                raise ValueError(f"{name}: {error.errors()[0]['msg']}") from error
        return grid


class CascadeSettings(Settings):
    """The `cascade` section of the params. Budgets are shares of the dearest expert's cost."""

    cost: Literal["gflops", "seconds", "dollars"] = "gflops"
    budgets: list[Annotated[float, Field(gt=0)]] = Field(min_length=1)
    seeds: int = Field(5, ge=1)
    seed: Seed = 0
