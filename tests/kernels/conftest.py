import pytest

from tests.kernels.lessons import CLASSIFICATIONS, TASKS


@pytest.fixture(params=TASKS)
def task(request):
    return request.param


@pytest.fixture(params=CLASSIFICATIONS)
def classification(request):
    return request.param
