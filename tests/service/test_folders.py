"""The models folder and the snapshots on disk, and the readiness that follows from them."""

import fcntl
import json
import re

from service.engine.model_files import ModelFolder
from tests.service.calls import assert_problem, one_node_graph
from tests.service.test_models import run, write
from tests.support.server import Server, wait_until

READY = "/v2/health/ready"
ABS, FLOOR, BROKEN = map(one_node_graph, ["ABS", "FLOOR", "ABZ"])


def start(models, temporary, *flags):
    """A server that has tried to load every model, whether or not that has made it ready."""
    temporary.mkdir(exist_ok=True)
    flags = "--workers", "1", "--models", models, "--allow-model-changes", *flags
    server = Server(*flags, env={"TMPDIR": str(temporary)}, wait=False)
    wait_until(lambda: not re.search("loading|worker", server.http.get(READY).text))
    return server


def snapshots(temporary):
    return sorted(path.read_bytes() for path in temporary.glob("*/*/model"))


def test_readiness_links_and_leftovers_over_a_kill_and_a_restart(tmp_path):
    link, temporary = tmp_path / "models", tmp_path / "tmp"
    write(tmp_path / "old/a.json", BROKEN)
    write(tmp_path / "old/lost/model.json", ABS)
    write(tmp_path / "new/a.json", FLOOR)
    write(tmp_path / "new/b.json", BROKEN)
    link.symlink_to("old")
    with start(link, temporary) as server:
        assert_problem(server.http.get(READY), 503, "no model is served")
        (record,) = wait_until(lambda: server.events("model misplaced"))
        assert record["file"].endswith("lost/model.json")
        assert "lost/1/model.json" in record["advice"]
        assert_problem(server.http.post("/v2/repository/models/lost/load"), 404, "lost/1/")
        assert server.http.put("/v1/models/a", json=ABS).status_code == 200
        assert server.is_ready()

        link.unlink()
        link.symlink_to("new")
        assert server.http.post("/v2/repository/models/a/load").status_code == 200
        assert run(server, "a") == [-2, 2]
        assert_problem(server.http.post("/v2/repository/models/b/load"), 422, "ABZ")
        wait_until(lambda: snapshots(temporary) == [json.dumps(FLOOR).encode()])
        assert server.http.post("/v2/repository/models/a/unload").status_code == 200
        wait_until(lambda: not list(temporary.glob("*/*")))
        assert server.is_ready()
        assert server.http.post("/v2/repository/models/a/load").status_code == 200
        server.process.kill()
    (abandoned,) = temporary.iterdir()

    drafts = [link / ".0123456789abcdef.draft", link / "c/2/.0123456789abcdef.draft"]
    for draft in *drafts, link / ".fedcba9876543210.draft":
        write(draft, ABS)
    with (link / ".fedcba9876543210.draft").open() as being_written:  # by another replica
        fcntl.flock(being_written, fcntl.LOCK_EX)
        with start(link, temporary, "--strict-readiness") as server:
            assert not any(path.exists() for path in (abandoned, *drafts, link / "c/2"))
            assert (link / ".fedcba9876543210.draft").exists()
            assert run(server, "a") == [-2, 2]
            assert_problem(server.http.get(READY), 503, "a model in the folder is not served")
            assert server.http.put("/v1/models/b", json=ABS).status_code == 200
            assert server.is_ready()
    assert not list(temporary.iterdir())


def test_a_model_with_no_room_on_disk_is_kept_in_memory_and_survives_its_worker(tmp_path):
    models, temporary = tmp_path / "models", tmp_path / "tmp"
    models.mkdir()
    with start(models, temporary) as server:
        assert server.is_ready()
        temporary.rmdir()
        temporary.touch()  # not even root can write below it
        write(models / "a.json", ABS)
        assert server.http.post("/v2/repository/models/a/load").status_code == 200
        wait_until(lambda: server.events("model kept in memory"))
        write(models / "a.json", FLOOR)
        server.workers()[0].kill()
        wait_until(lambda: server.metric("opserve_worker_restarts_total") == 1)
        assert run(server, "a") == [1.5, 2.25]


def test_each_misplaced_file_is_named_with_where_it_should_go(tmp_path):
    served = "a.tflite", "b/1/model.tflite", "b/2/model.json"
    ignored = (
        "b/config.json",
        "b/1/labels.json",
        "b/notes.txt",
        "..data/x/model.tflite",
        "._a.tflite",
    )
    misplaced = {
        "c/model.tflite": "move it to c/1/model.tflite",
        "d/3/d.tflite": "move it to d/3/model.tflite",
        "e/v1/model.json": "move it to e/1/model.json",
        "F.TFLITE": "rename it to F.tflite",
        "b.tflite": "b/1/model.tflite is served in its place; move it to b/3/model.tflite",
    }
    for name in *served, *ignored, *misplaced:
        write(tmp_path / name, {})
    folder = ModelFolder(tmp_path)
    found = folder.misplaced(folder.scan())
    assert {str(path.relative_to(tmp_path)): advice for _, path, advice in found} == misplaced
