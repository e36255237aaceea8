"""Fitted experts and their arbiter as an MLflow model: a raw item in, the chosen answer out."""

from pathlib import Path
from typing import Any

import pandas as pd
from mlflow.models import set_model
from mlflow.pyfunc.model import PythonModel

from metasense.deployment.inputs import items_of
from metasense.deployment.selector import Selector


class ServedSelector(PythonModel):
    _selector: Selector | None = None

    def predict(self, context: Any, model_input: pd.DataFrame, params: Any = None) -> pd.DataFrame:
        # Not in `load_context`, which registering calls too: that would load every expert again.
        if self._selector is None:
            self._selector = Selector(Path(context.artifacts["stored"]))
        return self._selector.decide(items_of(model_input, self._selector.card))


set_model(ServedSelector())
