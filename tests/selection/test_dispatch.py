"""What only a live arbiter meets: experts that raise, threads, and asyncio."""

import asyncio
import threading
from collections import Counter

import numpy as np
import pytest

from metasense.errors import MetasenseError
from metasense.selection import Arbiter, Policy

COSTS = {"a": 1, "b": 3, "c": 10}


class DearestOnly(Policy):
    def next_expert(self, item):
        return None if item.asked else item.experts[-1]

    def select(self, item):
        return next(iter(item.answers))


def down():
    raise TimeoutError("no reply")


@pytest.mark.parametrize("broken", COSTS)
@pytest.mark.parametrize("policy", ["cascade", "metacognitive", DearestOnly])
def test_an_expert_that_raises_is_seldom_retried_and_comes_back(policy, broken, caplog):
    arbiter = Arbiter(list(COSTS), policy=policy, costs=COSTS, budget=5)
    rng = np.random.default_rng(0)
    working = dict.fromkeys(COSTS, rng.random)

    def serve(functions, n_items):
        decisions = []
        for _ in range(n_items):
            decisions.append(decision := arbiter.choose(functions))
            arbiter.learn(decision, correct={name: name == broken for name in COSTS})
        return decisions

    serve(working, 120)
    decisions = serve(working | {broken: down}, 600)
    assert all(d.expert != broken for d in decisions)
    assert all(d.cost == sum(COSTS[name] for name in d.asked) for d in decisions)
    if policy is DearestOnly and broken != "c":
        assert not arbiter.failures
        return
    record = arbiter.failures[broken]
    assert 0 < record.count == sum(d.failed == (broken,) for d in decisions) < 15
    assert record.last_error == "TimeoutError: no reply"
    assert f"{broken} raised TimeoutError" in caplog.text
    if policy == "cascade":
        assert np.mean([d.cost for d in decisions]) < 5.2
    assert broken in {d.expert for d in serve(working, 400)}
    assert arbiter.failures[broken].cool_down == 0


def test_it_raises_only_if_no_expert_answers_and_then_retries_at_once():
    arbiter = Arbiter(list(COSTS), policy="cascade", costs=COSTS, budget=1, burn_in=0)
    assert arbiter.choose({"a": down, "b": down, "c": lambda: 0.5}).expert == "c"
    with pytest.raises(MetasenseError, match=r"None of .* b raised TimeoutError") as caught:
        arbiter.choose(dict.fromkeys(COSTS, down))
    assert isinstance(caught.value.__cause__, TimeoutError)
    assert all(record.cool_down for record in arbiter.failures.values())
    assert arbiter.choose(dict.fromkeys(COSTS, lambda: 0.5)).asked == ("a",)


@pytest.mark.parametrize("burn_in", [0, 100])
def test_the_budget_holds_with_32_items_open_at_once(burn_in):
    arbiter = Arbiter(list(COSTS), policy="cascade", costs=COSTS, budget=5, burn_in=burn_in)
    rng, costs = np.random.default_rng(0), []

    async def slow():
        await asyncio.sleep(0)
        return rng.random()

    async def serve(n_items):
        for _ in range(n_items):
            decision = await arbiter.choose_async(dict.fromkeys(COSTS, slow))
            costs.append(decision.cost)
            arbiter.learn(decision, correct={name: name == "c" for name in COSTS})

    async def serve_all():
        await asyncio.gather(*(serve(12) for _ in range(32)))

    asyncio.run(serve_all())
    after_burn_in = sum(costs) - burn_in * sum(COSTS.values())
    assert 2 < after_burn_in / (len(costs) - burn_in) <= 5


def test_async_runs_all_the_experts_at_once_and_decides_as_choose_does():
    both_run = threading.Barrier(2, timeout=30)

    def blocking():
        both_run.wait()
        return 0.4

    async def awaiting():
        await asyncio.to_thread(both_run.wait)
        return 0.9

    async def failing():
        down()

    functions = {"a": blocking, "b": lambda: awaiting(), "c": failing}
    decision = asyncio.run(Arbiter(list(COSTS)).choose_async(functions, item="q"))
    assert decision == Arbiter(list(COSTS)).choose({"a": 0.4, "b": 0.9, "c": down}, item="q")
    assert decision.failed == ("c",)
    with pytest.raises(MetasenseError, match="use choose_async"):
        Arbiter(["a"]).choose({"a": awaiting})


def test_async_runs_only_the_experts_that_the_policy_asks():
    calls = Counter()
    functions = {name: lambda name=name: calls.update(name) or 0.5 for name in COSTS}
    asyncio.run(Arbiter(list(COSTS), policy=DearestOnly).choose_async(functions))
    assert calls == {"c": 1}


def test_a_timeout_cancels_the_calls_and_leaves_the_arbiter_as_it_was():
    arbiter, cancelled = Arbiter(["a", "b"]), []

    async def hanging():
        try:
            await asyncio.Event().wait()
        finally:
            cancelled.append(True)

    async def give_up():
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(arbiter.choose_async({"a": hanging, "b": hanging}), 0.05)
        await asyncio.sleep(0)
        assert len(cancelled) == 2

    asyncio.run(give_up())
    assert arbiter.to_json() == Arbiter(["a", "b"]).to_json()
    assert not arbiter.failures
