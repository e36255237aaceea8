"""Several systems' measures on the same questions, with intervals and paired differences."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import pandas as pd

from metasense.measures.differences import difference_figures
from metasense.measures.intervals import estimate, interval_of
from metasense.measures.measure import Measure
from metasense.measures.sample import Sample
from metasense.measures.uncertainty import Measured

_SHORT_NAMES = {"difference": "value", "difference_lower": "lower", "difference_upper": "upper"}


@dataclass(frozen=True)
class SystemComparison:
    """One bootstrap of the questions serves all the systems.

    Attributes:
        estimates: By system, and then by measure.
        samples: Each system's answers, in one order. A mean of several comparisons has none.
    """

    measures: Sequence[Measure]
    estimates: dict[str, dict[str, Measured]]
    samples: Mapping[str, Sample]
    n_items: int

    @classmethod
    def of(
        cls, samples: Mapping[str, Sample], measures: Sequence[Measure], seed: list[int]
    ) -> "SystemComparison":
        estimates = {
            system: estimate(sample, measures, seed, bootstrap=True)
            for system, sample in samples.items()
        }
        n_items = len(next(iter(samples.values())))
        return cls(measures, estimates, samples, n_items)

    @classmethod
    def mean_of(cls, parts: Sequence["SystemComparison"]) -> "SystemComparison":
        """Each part counts alike, whatever its size. Only the systems that are in all are kept."""
        first, *others = parts
        estimates = {
            system: {
                name: found.mean_with([other.estimates[system][name] for other in others])
                for name, found in own.items()
            }
            for system, own in first.estimates.items()
            if all(system in other.estimates for other in others)
        }
        return cls(first.measures, estimates, {}, sum(part.n_items for part in parts))

    def values(self) -> pd.DataFrame:
        """A row for each system and measure."""
        rows = []
        for system, own in self.estimates.items():
            for measure in self.measures:
                found = own[measure.name]
                if self.samples:
                    lower, upper = interval_of(found, measure, self.samples[system])
                else:
                    lower, upper = found.interval()
                row = {"system": system, "metric": measure.name, "n_items": self.n_items}
                rows.append(row | {"value": found.value, "lower": lower, "upper": upper})
        return pd.DataFrame(rows)

    def differences(self, reference: str, systems: Sequence[str] = ()) -> pd.DataFrame:
        """System minus reference. p is two-sided, and Cohen's d is that of the paired items.

        It is of the named systems, or else of all.
        """
        rows = []
        for system, own in self.estimates.items():
            if system == reference or (systems and system not in systems):
                continue
            pair = [self.samples[system], self.samples[reference]] if self.samples else []
            sides = [(sample, sample.cluster) for sample in pair]
            for measure in self.measures:
                other = self.estimates[reference][measure.name]
                figures = difference_figures(measure, own[measure.name], other, sides)
                row = {"system": system, "reference": reference, "metric": measure.name}
                rows.append(row | figures)
        return pd.DataFrame(rows).rename(columns=_SHORT_NAMES)
