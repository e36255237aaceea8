import json

import numpy as np
import pytest

from metasense.monitoring.analysis import Analysis
from metasense.monitoring.analysis_settings import AnalysisSettings
from metasense.monitoring.batch import Batch

from monitored_streams import kinds, simulated, unlabelled

SETTINGS = AnalysisSettings()


def eventful():
    """Everything goes wrong at item 600, and the third expert joins at item 330."""
    late = np.arange(1000) >= 600
    stream = simulated(1000, skill=np.where(late, 0.0, 1.5), cost=1 + late, selected=0)
    for array in (stream.confidence, stream.prediction, stream.correct):
        array[:330, 2] = np.nan
    stream.answered[:330, 2] = 0
    stream.correct[::3] = np.nan
    return stream


def present_experts_alone(batch):
    """As a file has them: in an order of its own, and without those that never answer."""
    columns = np.flatnonzero(batch.answered.any(axis=0))[::-1]
    arrays = {n: getattr(batch, n)[:, columns] for n in ("confidence", "prediction", "correct")}
    experts = [batch.experts[k] for k in columns]
    return Batch.of(experts, batch.position, selected=len(columns) - 1, cost=batch.cost, **arrays)


def test_neither_the_cuts_nor_saving_change_the_findings():
    stream, settings = eventful(), AnalysisSettings(max_error=0.2, budget=1.0)
    whole = Analysis().add_traffic(stream, settings)
    assert len(set(kinds(whole))) == 6

    analysis, events, estimates = Analysis(), [], []
    for rows in np.split(np.arange(1000), [1, 1, 77, 300, 613]):
        findings = analysis.add_traffic(present_experts_alone(stream.rows(rows)), settings)
        events += findings.events
        estimates += findings.estimates
        analysis = Analysis.model_validate_json(analysis.model_dump_json())
    assert json.loads(json.dumps(events, allow_nan=False)) == whole.events
    assert [vars(e) for e in estimates] == [pytest.approx(vars(e)) for e in whole.estimates]


def test_late_labels_find_the_drop_where_it_was():
    stream, analysis = eventful(), Analysis()
    early = analysis.add_traffic(unlabelled(stream), SETTINGS)
    assert set(kinds(early)) == {"expert.confidence-shifted", "traffic.agreement-shifted"}
    late = analysis.add_labels(stream, SETTINGS)
    drops = [event for event in late.events if event["kind"] == "expert.accuracy-dropped"]
    assert {"a", "b"} <= {event["expert"] for event in drops}
    assert all(abs(event["since_item"] - 600) < 50 for event in drops)


def test_items_out_of_turn_are_refused():
    with pytest.raises(ValueError, match="count on from 0"):
        Analysis().add_traffic(simulated(10).rows(slice(5, None)), SETTINGS)
    with pytest.raises(ValueError, match="as traffic first"):
        Analysis().add_labels(simulated(10), SETTINGS)


@pytest.mark.parametrize(("since", "drops"), [({}, 1), ({"accuracy": 600}, 0)])
def test_an_old_ledgers_history_is_the_reference_and_is_not_reported_twice(since, drops):
    stream = simulated(900, skill=np.where(np.arange(900) < 600, 1.5, 0.5), experts="a")
    history = {
        "score": [None, *stream.confidence[101:650, 0]],
        "correct": (stream.correct[100:650, 0] == 1).tolist(),
        "trials": 650,
        "since": since,
    }
    analysis = Analysis.from_histories({"a": history}, 650, SETTINGS)
    findings = analysis.add_traffic(stream.rows(slice(650, None)), SETTINGS)
    assert kinds(findings).count("expert.accuracy-dropped") == drops
