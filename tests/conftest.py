import signal
import threading
from pathlib import Path

import pytest

from restive._runtime.errors import MissingExtra


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    """PyTorch takes gigabytes, so the suite also runs without it."""
    try:
        return (yield)
    except MissingExtra as error:
        if "torch" in str(error):
            pytest.importorskip("torch")
        raise


@pytest.fixture(scope="session")
def shared_data():
    """Other people's data, which lives beside the checkout and is never copied into it."""
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("../shared/data is absent")
    return folder


@pytest.fixture
def ctrl_c():
    """Presses it, even in a background job, which a shell starts with SIGINT ignored."""
    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield lambda: signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
    signal.signal(signal.SIGINT, earlier)
