import pytest

import onmoe


@pytest.fixture(params=[onmoe.MoEClassifier, onmoe.MoERegressor], ids=["classifier", "regressor"])
def kind(request):
    return request.param
