from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def shared():
    """The folder of real data beside the checkout; tests that need it skip where it is absent."""
    folder = Path(__file__).resolve().parents[2] / "shared"
    if not folder.is_dir():
        pytest.skip("no shared data folder beside the checkout")
    return folder
