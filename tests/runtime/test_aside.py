"""Work that is done in a fork."""

import os

import pytest

from onmoe.runtime import aside


@pytest.mark.skipif(not hasattr(os, "SCHED_IDLE"), reason="only Linux has it")
@pytest.mark.parametrize(("load", "is_idle"), [(0.0, True), (1e6, False)])
def test_it_takes_only_idle_time_unless_there_is_none(monkeypatch, load, is_idle):
    asked = []
    monkeypatch.setattr(os, "getloadavg", lambda: (load,) * 3)
    monkeypatch.setattr(os, "sched_setscheduler", lambda _, policy, __: asked.append(policy))
    assert aside.start(lambda: asked)() == [os.SCHED_IDLE] * is_idle
