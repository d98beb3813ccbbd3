import pytest

from tests.support.server import Server


@pytest.fixture(scope="session")
def server():
    """A server with default settings and two workers, for tests that leave it as they found it."""
    with Server("--workers", "2") as running:
        yield running
