"""A tuned language model as an MLflow model: a question in, an answer and its confidence out."""

from typing import Any

import pandas as pd
from mlflow.models import set_model
from mlflow.pyfunc.model import PythonModel


class ServedAssistant(PythonModel):
    def load_context(self, context: Any) -> None:
        # Imported here, so that sending a record loads no torch.
        from metasense.llm import Assistant

        self._assistant = Assistant(context.artifacts["stored"])

    def predict(self, context: Any, model_input: pd.DataFrame, params: Any = None) -> pd.DataFrame:
        replies = []
        for row in model_input.to_dict("records"):
            choices = list(row["choices"]) if pd.api.types.is_list_like(row.get("choices")) else []
            passage = "" if pd.isna(row.get("context")) else row["context"]
            reply = self._assistant.ask(row["question"], choices, context=passage)
            replies.append((reply.answer, reply.confidence, " ".join(reply.flags)))
        return pd.DataFrame(replies, columns=["answer", "confidence", "flags"])


set_model(ServedAssistant())
