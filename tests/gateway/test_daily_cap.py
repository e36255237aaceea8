import asyncio

import pytest

from metasense.endpoints.spending import Prices
from metasense.gateway import daily_cap
from metasense.gateway.daily_cap import CapReachedError, DailyCap


def test_a_call_that_is_being_recorded_does_not_count_twice(monkeypatch):
    monkeypatch.setattr(daily_cap, "dollars_of", lambda *_: 0.6)
    journal = []
    cap = DailyCap(1, lambda day: sum(journal))

    async def call():
        return {}, None

    def pay(bill):
        return cap.pay_for(call, {"model": "m", "messages": []}, Prices(1, 1), bill)

    async def three_callers():
        await pay(bill := [])
        with cap.recording(bill):
            journal.append(0.6)
            second = asyncio.create_task(pay([]))
            await asyncio.sleep(0)
        await second
        assert cap.spent == pytest.approx(1.2)
        with pytest.raises(CapReachedError):
            await pay([])

    asyncio.run(three_callers())
