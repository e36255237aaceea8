"""Choose which expert answers each input. docs/selection.md is the manual."""

from typing import TYPE_CHECKING

from metasense.exports import on_first_use

if TYPE_CHECKING:
    from metasense.selection.answers import Answer, Decision
    from metasense.selection.arbiter import Arbiter
    from metasense.selection.replay import Replay, replay_trials
    from metasense.selection.sweep import Sweep, sweep_trials

__all__ = ["Answer", "Arbiter", "Decision", "Replay", "Sweep", "replay_trials", "sweep_trials"]
__getattr__, __dir__ = on_first_use(__name__, __all__, ("answers", "arbiter", "replay", "sweep"))
