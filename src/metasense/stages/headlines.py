"""The metrics that runs are compared by. Their names are the stage's, then the metric's."""

import json
import re

from metasense.stages import paths
from metasense.stages.params import Params
from metasense.tracking.record import flat

# For each kind of stage, which of its metrics are headlines.
_PATTERNS = {
    "preflight": "models",
    "images": ".*/items|left_out",
    "questions": "test/.*",
    "expert": "[^/]+/(accuracy|auroc)",
    "costs": ".*",
    "metad": "mean_meta_d/.*|doubtful_updates",
    "replay": "best_single|.*/accuracy|(linucb|metacognitive)/gain.*",
    "sweep": "[^/]+/(best_single|(fusion|linucb|metacognitive)(/.*)?/accuracy)",
    "cascade": ".*/(accuracy|cost_share)",
    "frozen": ".*",
    "finetune": "last_epoch/loss|lora_weights",
    **dict.fromkeys(["answer_base", "answer_tuned", "answer_hosted"], ".*"),
    "calibration": ".*/(accuracy|auroc|brier|ece)",
}


def headlines(params: Params) -> dict[str, float | None]:
    found = {}
    for stage in params.stages():
        if pattern := _PATTERNS.get(stage.partition("@")[0]):
            metrics = flat(json.loads(paths.metrics(stage).read_bytes()), "/")
            prefix = stage.replace("@", "/")
            found |= {f"{prefix}/{k}": v for k, v in metrics.items() if re.fullmatch(pattern, k)}
    return found
