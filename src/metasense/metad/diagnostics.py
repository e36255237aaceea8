"""Whether a Stan run can be trusted."""

from dataclasses import dataclass

import cmdstanpy
import pandas as pd

# The limits of Vehtari et al. (2021), which Stan's own warnings use.
MAX_R_HAT = 1.01
MIN_ESS_PER_CHAIN = 100
SAMPLER_FLAGS = ("high_r_hat", "low_ess", "divergences")


@dataclass(frozen=True)
class Diagnostics:
    r_hat: float
    ess: float
    divergences: int
    chains: int

    @classmethod
    def of(cls, fit: cmdstanpy.CmdStanMCMC, variables: list[str]) -> "Diagnostics":
        """The worst R-hat, and the lowest bulk or tail ESS, among the variables' elements."""
        summary = fit.summary()
        summary = summary[summary.index.str.replace(r"\[.*", "", regex=True).isin(variables)]
        return cls(
            r_hat=float(summary["R_hat"].to_numpy().max()),
            ess=float(summary[["ESS_bulk", "ESS_tail"]].to_numpy().min()),
            divergences=int(fit.method_variables()["divergent__"].sum()),
            chains=fit.chains,
        )

    @property
    def flags(self) -> list[str]:
        # Written so that NaN, which a stuck chain gives, fails too.
        passed = (
            self.r_hat <= MAX_R_HAT,
            self.ess >= MIN_ESS_PER_CHAIN * self.chains,
            self.divergences == 0,
        )
        return [flag for flag, ok in zip(SAMPLER_FLAGS, passed, strict=True) if not ok]


def doubtful_updates(windows: pd.DataFrame) -> int:
    flagged = windows["flags"].map(lambda flags: any(flag in str(flags) for flag in SAMPLER_FLAGS))
    return int(windows.loc[flagged, "after_trials"].nunique())


def sampler_report(windows: pd.DataFrame) -> str:
    updates = windows.drop_duplicates("after_trials")
    figures = (
        f"R-hat up to {updates['r_hat'].max():.3f}, ESS down to {updates['ess'].min():.0f}, "
        f"{updates['divergences'].sum():.0f} divergences"
    )
    if not (doubtful := doubtful_updates(windows)):
        return f"Stan's diagnostics pass in all {len(updates)} updates: {figures}."
    return (
        f"Stan's diagnostics are bad in {doubtful} of {len(updates)} updates: {figures}. Raise "
        "metad.warmup and metad.draws for R-hat and ESS, and metad.adapt_delta for divergences."
    )
