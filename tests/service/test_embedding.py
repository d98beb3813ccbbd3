"""`create_app()` as a team uses it: in tests, inside its own app, and on other ASGI servers."""

import signal
import socket
import subprocess
import sys
from contextlib import suppress

import httpx
import psutil
import pytest
from fastapi import Depends, FastAPI, Header, HTTPException, Request
from fastapi.middleware.gzip import GZipMiddleware
from fastapi.routing import APIRoute
from fastapi.testclient import TestClient

from service.server import create_app
from service.settings import Settings
from tests.service.calls import ABS, abs_body, assert_abs, assert_problem, elements, noise, tensor
from tests.support.server import PATIENCE, ROOT, wait_until

SMALL, LARGE = noise(16), noise(700_000)
TEAM = {"x-team": "ours"}


def check_serves(http, prefix=""):
    assert http.get(f"{prefix}/v2/health/ready").json() == {"ready": True}
    for x in SMALL, LARGE:
        assert_abs(http.post(prefix + ABS, content=abs_body(x)), x)
    answer = http.post(f"{prefix}/v1/models/abs/execute", json={"inputs": [tensor(SMALL)]})
    assert elements(answer.json()["outputs"]["y"]).tobytes() == abs(SMALL).tobytes()
    assert_problem(http.post(prefix + ABS, content=b"{"), 400, "not JSON")
    assert_problem(http.delete(prefix + ABS), 405, "GET or POST")
    assert "error" in http.get(f"{prefix}/v2/models/none").json()


def own_workers():
    children = [child.as_dict(["cmdline"])["cmdline"] for child in psutil.Process().children()]
    return [words for words in children if "service.engine.pool.worker" in (words or ())]


async def require_team(request: Request, x_team: str = Header("")):
    if x_team != "ours":
        raise HTTPException(403, "not one of us")
    await request.body()  # as a check of a signature does


@pytest.fixture
def settings(repository):
    return Settings(workers=1, models=repository)


def test_every_route_is_an_api_route(settings):
    routes = create_app(settings).routes
    assert all(isinstance(route, APIRoute) for route in routes)
    assert {"/v1/ops/{op}", "/v2/models/{name}/infer", "/docs"} <= {r.path for r in routes}


def test_middleware_dependencies_and_the_test_client(repository, monkeypatch):
    monkeypatch.setenv("OPSERVE_WORKERS", "1")
    monkeypatch.setenv("OPSERVE_MODELS", str(repository))
    app = create_app(dependencies=[Depends(require_team)])
    app.add_middleware(GZipMiddleware, compresslevel=1)

    @app.middleware("http")
    async def stamp(request, call_next):
        response = await call_next(request)
        response.headers["x-route"] = request.scope["route"].path
        return response

    @app.get("/own")
    def own():
        return "own"

    with TestClient(app, headers=TEAM) as http:
        assert len(own_workers()) == 1
        check_serves(http)
        response = http.post(ABS, content=abs_body(LARGE))
        assert response.headers["x-route"] == "/v1/ops/{op}"
        assert response.headers["content-encoding"] == "gzip"
        assert http.get("/own").json() == "own"
        assert "/own" in http.get("/openapi.json").json()["paths"]
        del http.headers["x-team"]
        assert http.post(ABS, content=abs_body(SMALL)).json() == {"detail": "not one of us"}
        app.dependency_overrides[require_team] = lambda: None
        assert_abs(http.post(ABS, content=abs_body(SMALL)), SMALL)
    assert not own_workers()


def test_a_mounted_app_starts_with_its_first_request(settings):
    outer = FastAPI()
    outer.mount("/ml", create_app(settings))
    with TestClient(outer) as http:
        assert not own_workers()
        check_serves(http, "/ml")
        assert_problem(http.get("/ml/v1/op"), 404, "mean '/v1/ops'")
        assert "error" in http.get("/ml/v2/nothing").json()
        assert "<title>opserve" in http.get("/ml").text
        assert "'/ml/openapi.json'" in http.get("/ml/docs").text
        assert http.get("/ml/static-offline-docs/swagger-ui.css").is_success
        assert http.get("/ml/openapi.json").json()["servers"] == [{"url": "/ml"}]
        assert 'route="/v1/ops/{op}"' in http.get("/ml/metrics").text
    wait_until(lambda: not own_workers(), "the workers to stop with the event loop")


def test_the_routes_keep_their_key_and_lifespan_in_another_router(repository):
    outer, app = FastAPI(), create_app(Settings(workers=1, models=repository, api_key="k"))
    outer.include_router(app.router, prefix="/ml", dependencies=[Depends(require_team)])
    with TestClient(outer, headers=TEAM) as http:
        assert_problem(http.get("/ml/v1/ops"), 401)
        assert http.get("/ml/v2/health/live").is_success
        http.headers["x-api-key"] = "k"
        check_serves(http, "/ml")
        assert http.post("/ml" + ABS, headers={"x-team": "other"}).status_code == 403
    assert not own_workers()


def test_a_mounted_app_can_share_the_outer_lifespan(settings):
    app = create_app(settings)
    outer = FastAPI(lifespan=app.router.lifespan_context)
    outer.mount("/ml", app)
    with TestClient(outer) as http:
        assert len(own_workers()) == 1
        assert http.get("/ml/v2/health/ready").is_success
    assert not own_workers()


def test_a_start_that_fails_says_why(tmp_path):
    app = create_app(Settings(workers=1, models=tmp_path / "absent"))
    with pytest.raises(NotADirectoryError, match="takes a folder"), TestClient(app):
        pass
    assert not own_workers()


@pytest.mark.parametrize(
    "command",
    [
        "uvicorn --factory service.server:create_app --http httptools --fd {}",
        "uvicorn --factory service.server:create_app --http h11 --loop asyncio --fd {}",
        "hypercorn service.server:create_app() --workers 0 --bind fd://{}",
    ],
    ids=["httptools", "h11", "hypercorn"],
)
def test_stock_servers(command, repository, monkeypatch):
    monkeypatch.setenv("OPSERVE_WORKERS", "1")
    monkeypatch.setenv("OPSERVE_MODELS", str(repository))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        words = [sys.executable, "-m", *command.format(listener.fileno()).split()]
        url = "http://{}:{}".format(*listener.getsockname())
        server = psutil.Popen(words, cwd=ROOT, pass_fds=[listener.fileno()], stderr=subprocess.PIPE)
    try:
        with httpx.Client(base_url=url, timeout=PATIENCE, trust_env=False) as http:
            wait_until(lambda: http.get("/v2/health/ready").is_success)
            check_serves(http)
        (worker,) = server.children()
        server.terminate()
        assert b"Traceback" not in server.communicate(timeout=PATIENCE)[1]
        assert server.returncode in (0, -signal.SIGTERM)
        assert not worker.is_running()
    finally:
        with suppress(psutil.NoSuchProcess):
            server.kill()
