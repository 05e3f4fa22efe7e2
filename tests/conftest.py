from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def shared_data():
    """Other people's data, which lives beside the checkout and is never copied into it."""
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("../shared/data is absent")
    return folder
