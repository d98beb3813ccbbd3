import pytest

from examples import faulty_device
from tests.web.browser import chromium, visiting


@pytest.fixture(scope="module")
def browser():
    """Not for the session: while Playwright runs, its event loop keeps other tests from theirs."""
    with chromium() as running:
        yield running


@pytest.fixture
def page(browser, server):
    with visiting(browser, f"{server.url}/") as tab:
        yield tab


@pytest.fixture(scope="session")
def demo(tmp_path_factory):
    """A folder with model.tflite, input.npy, and in dump/ a device's tensors with one fault."""
    folder = tmp_path_factory.mktemp("demo")
    faulty_device.main(folder)
    return folder
