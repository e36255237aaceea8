"""A saved arbiter as an MLflow model: a row of experts' answers in, a decision out."""

from pathlib import Path
from typing import Any

import pandas as pd
from mlflow.models import set_model
from mlflow.pyfunc.model import PythonModel

from metasense.deployment.rows import RowArbiter


class ServedArbiter(PythonModel):
    _arbiter: RowArbiter | None = None

    def predict(self, context: Any, model_input: pd.DataFrame, params: Any = None) -> pd.DataFrame:
        if self._arbiter is None:
            self._arbiter = RowArbiter(Path(context.artifacts["stored"]))
        return self._arbiter.decide(model_input)


set_model(ServedArbiter())
