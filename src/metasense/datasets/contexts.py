"""The passages that come with a question, as users' files and retrievers hold them."""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from metasense.datasets.cell_values import as_json, as_list, as_record, cell_text, is_absent
from metasense.trials import cells

CONTEXT_COLUMNS = (
    *("context", "contexts", "retrieved_contexts", "retrieval_context", "retrieved_context"),
    *("passage", "passages", "document", "documents", "source_documents", "article"),
)
# Where retrievers' documents keep their text, as in LangChain, LlamaIndex and Haystack.
_TEXT_KEYS = ("page_content", "text", "content")
_DOCUMENT_KEYS = {*_TEXT_KEYS, "title", "id", "type", "score", "source", "url", "metadata", "meta"}


def context_text(cell: Any) -> str:
    """A text, a record, or a list of those. CSV holds the last two as JSON or as Python's print."""
    if is_absent(cell) or (isinstance(cell, str) and cells.is_missing(cell)):
        return ""
    passages = (_passage(entry) for entry in as_list(cell) if not is_absent(entry))
    return "\n\n".join(passage for passage in passages if passage)


def _passage(entry: Any) -> str:
    if isinstance(entry, str):
        record = as_record(entry)
        return entry.strip() if record is None else _passage(record)
    if isinstance(entry, Mapping):
        texts = [entry[key] for key in _TEXT_KEYS if isinstance(entry.get(key), str)]
        if texts and entry.keys() <= _DOCUMENT_KEYS:
            return f"{entry.get('title') or ''}\n{texts[0]}".strip()
        entry = dict(entry)
    if isinstance(entry, dict | list | tuple | np.ndarray):
        return json.dumps(entry, ensure_ascii=False, default=as_json)
    if pd.api.types.is_scalar(entry):
        return cell_text(entry)
    for key in _TEXT_KEYS:
        if isinstance(text := getattr(entry, key, None), str):
            return text.strip()
    raise ValueError(f"a passage has the type {type(entry).__name__}, and no text")
