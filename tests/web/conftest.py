import pytest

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
