import pytest

import onmoe
from onmoe.inputs import batches


@pytest.fixture(params=[onmoe.MoEClassifier, onmoe.MoERegressor], ids=["classifier", "regressor"])
def kind(request):
    return request.param


@pytest.fixture
def frames_by_column(monkeypatch):
    """Read even the smallest frames as large ones are."""
    monkeypatch.setattr(batches, "FEW_ROWS", 0)
