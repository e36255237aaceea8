"""A saved arbiter as an MLflow model: a row of experts' answers in, a decision out."""

from typing import Any

import pandas as pd
from mlflow.models import set_model
from mlflow.pyfunc.model import PythonModel

from metasense.selection import Answer, Arbiter


class ServedArbiter(PythonModel):
    def predict(self, context: Any, model_input: pd.DataFrame, params: Any = None) -> pd.DataFrame:
        # Deciding moves an arbiter's running means, so each request starts from the saved one.
        arbiter, decisions = Arbiter.load(context.artifacts["stored"]), []
        for row in model_input.to_dict("records"):
            given = {name: value for name, value in row.items() if not pd.isna(value)}
            answers = {
                name: Answer(given[name], given.get(f"{name}.prediction"))
                for name in arbiter.experts
                if name in given
            }
            decisions.append(arbiter.choose(answers))
        return pd.DataFrame(decisions)[["expert", "prediction", "p_correct"]]


set_model(ServedArbiter())
