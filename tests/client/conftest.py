import asyncio

import pytest

from service.client import AsyncClient, Client


class Awaited:
    """An AsyncClient that a plain test can call, so that each test covers both clients."""

    def __init__(self, *arguments, **options):
        self.runner, self.client = asyncio.Runner(), AsyncClient(*arguments, **options)

    def __getattr__(self, name):
        return lambda *a, **k: self.runner.run(getattr(self.client, name)(*a, **k))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()
        self.runner.close()


@pytest.fixture(params=[Client, Awaited])
def connect(request):
    return request.param


@pytest.fixture
def client(connect, server):
    with connect(server.url) as connected:
        yield connected
