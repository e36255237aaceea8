"""Draw the streams of rows, texts or questions."""

import logging

import pandas as pd

from metasense.datasets.table_streams import build_table_streams, save_table_streams
from metasense.pipeline import paths
from metasense.pipeline.outcome import Outcome
from metasense.pipeline.params import Params

_MOST_CURVES = 10
log = logging.getLogger(__name__)


def run(params: Params) -> Outcome:
    streams = build_table_streams(params.tables)
    save_table_streams(streams, paths.TABLES)
    metrics, curves = {}, {}
    for name, stream in streams.items():
        for warning in stream.warnings:
            log.warning(warning)
        metrics[name] = {
            "items": len(stream.items),
            "probe_items": len(stream.probe_items),
            "classes": len(stream.classes),
        }
        labels = pd.Series([entry.get("label", "question") for entry in stream.items])
        so_far = pd.get_dummies(labels)[labels.value_counts().index[:_MOST_CURVES]].cumsum()
        curves[f"items_so_far/{name}"] = so_far.set_axis(range(1, len(so_far) + 1))
    return Outcome({"tables": params.tables}, metrics, curves)
