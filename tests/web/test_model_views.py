"""Inspecting a model, running it on a photo and comparing it with a dump, in a browser."""

import io
import json
import re

import numpy as np
import onnx.parser
import pytest
from playwright.sync_api import expect
from typer.testing import CliRunner

from examples.faulty_device import FAULT_STEPS, FAULTY_CHANNEL, FAULTY_OPERATION, picture
from service import cli
from tests.support.litert import run_litert
from tests.support.server import Server
from tests.support.shared import MODELS
from tests.tflite import streaming
from tests.web import models
from tests.web.browser import (
    NARROW,
    drag,
    drop,
    heat_map,
    overflows,
    pick,
    saved,
    settle,
    uploads,
    visiting,
)
from tests.web.models import negation

MARKUP = "</script><!--<script><img src=x onerror=alert(1)><b>&amp;$nonce"


def rows(page, table):
    return page.get_by_role("group", name=table, exact=True).locator("tbody tr")


def detail(page):
    return page.get_by_role("region", name="The chosen layer")


@pytest.fixture(scope="module")
def store(tmp_path_factory, demo):
    folder = tmp_path_factory.mktemp("models")
    files = {
        "demo/1/model.tflite": (demo / "model.tflite").read_bytes(),
        "demo/2/model.tflite": b"version https://git-lfs",
        "counter.tflite": streaming.counter().build(),
        "colours.tflite": models.colours(),
    }
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    with Server("--workers", "1", "--models", folder) as server:
        yield server


def output(page, name):
    return page.get_by_role("group", name=f"Output {name}", exact=True)


def saved_npy(page, scope):
    return np.load(io.BytesIO(saved(page, scope.get_by_role("button", name="Save as .npy"))))


def test_a_model_a_photo_and_labels_dropped_together_are_all_used(browser, server, demo):
    model = (demo / "model.tflite").read_bytes()
    (scores,) = run_litert(model, [picture()])
    files = {
        "labels.txt": "".join(f"<i>{n}\r\n" for n in range(10)).encode(),
        "p.PNG": models.photo(picture()[0].astype(int) + 128),
        "model.tflite": model,
        "second.png": b"",
    }
    with visiting(browser, f"{server.url}/#model", NARROW) as page:
        drop(page, "Drop a model", files)
        expect(rows(page, "The highest values").first).to_contain_text(f"<i>{scores.argmax()}")
        expect(rows(page, "The highest values").first).to_be_in_viewport()
        expect(page.get_by_role("alert")).to_contain_text("Not used: second.png.")
        np.testing.assert_array_equal(saved_npy(page, page), scores, strict=True)
        expect(rows(page, "Layers")).to_have_count(24)
        expect(rows(page, "Layers").last).to_contain_text(re.compile(r"SOFTMAX.*0\.003906-1284"))
        page.get_by_label("Check against").select_option("3")
        expect(page.get_by_text("24 of 24 operators need more")).to_be_visible()
        assert not overflows(page)

        drop(page, "Drop a photo", {"imagenet.txt": b"shark\n" * 1001})
        expect(page.get_by_role("alert")).to_contain_text(re.compile("1,001 labels.*10 classes"))
        expect(rows(page, "The highest values").first).not_to_contain_text("shark")


def test_a_float_photo_has_a_hint_a_range_and_a_mask(browser, server):
    pixels = np.random.default_rng(0).integers(0, 256, (2, 5, 3), np.uint8)
    files = {
        "m.tflite": negation([1, 3, 2, 5]),
        "p.webp": models.photo(pixels, "WEBP", lossless=True),
    }
    with visiting(browser, f"{server.url}/#model") as page:
        drop(page, "Drop a model", files | {"labels.txt": b"red\ngreen\nblue"})
        control = page.get_by_label("Pixels become")
        expect(control).to_have_accessible_description(re.compile("does not say what range"))
        control.select_option("-1:1")
        settle(page)
        planes = 1 - pixels.transpose(2, 0, 1) / 127.5
        expect(output(page, "y")).to_contain_text(f"{planes.min():.4g} to {planes.max():.4g}")
        page.get_by_text("All its elements").click()
        expect(page.locator("table.heat")).to_have_count(3)
        np.testing.assert_allclose(np.float32(heat_map(page)), planes, atol=1e-6)

        darkest = pixels.argmin(-1).ravel()
        painted = page.locator(".mask").evaluate(
            "mask => [...mask.getContext('2d').getImageData(0, 0, 5, 2).data]"
        )
        assert [alpha > 0 for alpha in painted[3::4]] == list(darkest > 0)
        blue = rows(page, "The mask's classes").filter(has_text="blue")
        expect(blue).to_contain_text(f"{10 * (darkest == 2).sum()}%")
        page.get_by_label("Show it on the photo").uncheck()
        expect(page.locator(".mask")).to_be_hidden()


def test_the_working_memory_says_if_it_grows_with_the_inputs(browser, server):
    with visiting(browser, f"{server.url}/#model") as page:
        for sizes, count in ([None, 3], 1), ([2, 3], 0):
            text = f"g (float[{sizes[0] or 'N'}, 3] x) => (float[?, 3] y) {{ y = Neg(x) }}"
            model = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": 17]> {text}')
            drop(page, "Drop a model", {"m.onnx": model.SerializeToString()})
            expect(page.get_by_text(f"{sizes[0] or '?'}×3").first).to_be_visible()
            expect(page.get_by_text("more for larger inputs")).to_have_count(count)


def test_boxes_lie_on_the_photo_and_class_numbers_are_not_ranked(browser, server):
    files = {
        "m.tflite": models.detector(),
        "p.jpg": models.photo(np.zeros((30, 40, 3)), "JPEG"),
        "scores.npy": models.npy(np.float32([[0, 0, 0.75], [0.25, 0, 0]])),
        "labels.txt": b"car\nbus\n<b>bike",
    }
    with visiting(browser, f"{server.url}/#model") as page:
        drop(page, "Drop a model", files)
        expect(page.locator(".found")).to_have_text(["<b>bike: 0.75"])
        page.get_by_label("Lowest score").fill("0.2")
        expect(rows(page, "Boxes")).to_contain_text(["<b>bike0.75", "car0.25"])
        frame, box = (page.locator(x).first.bounding_box() for x in (".photo", ".found"))
        left, top = box["x"] - frame["x"], box["y"] - frame["y"]
        corners = np.array([left, top, left + box["width"], top + box["height"]])
        shares = corners / ([frame["width"], frame["height"]] * 2)
        np.testing.assert_allclose(shares, models.CORNERS[1], atol=0.005)
        expect(rows(page, "The highest values")).to_have_count(0)
        every = json.loads(saved(page, page.get_by_role("button", name="Save all")))
        assert [x["shape"] for x in every.values()] == [[1, 4, 4], [1, 4], [1, 4], [1]]


def test_outputs_of_every_kind_are_saved_as_numpy_reads_them(browser, server):
    dtypes = {"BOOL8": bool, "FLOAT16": "f2", "INT64": "i8", "UINT16": "u2", "BFLOAT16": "f4"}
    operands = {name: {"type": f"TENSOR_{name}", "shape": [2, 1]} for name in ["FLOAT32", *dtypes]}
    casts = [{"op": "CAST", "inputs": ["FLOAT32"], "outputs": [name]} for name in dtypes]
    graph = {"operands": operands, "operations": casts, "inputs": ["FLOAT32"], "outputs": [*dtypes]}
    with visiting(browser, f"{server.url}/#model") as page:
        drop(page, "Drop a model", {"graph.json": json.dumps(graph).encode()})
        page.get_by_label("Values").fill("0 300")
        page.keyboard.press("Enter")
        for name, dtype in dtypes.items():
            expected = np.array([[0], [300]]).astype(dtype)
            np.testing.assert_array_equal(
                saved_npy(page, output(page, name)), expected, strict=True
            )


def test_stored_models_are_listed_and_used_with_no_upload(browser, store, demo):
    with visiting(browser, f"{store.url}/#model", NARROW) as page:
        sent = uploads(page)
        expect(rows(page, "Stored models")).to_contain_text(
            [
                "colours1ready",
                "counter1ready",
                re.compile("demo2unavailable.*Git LFS"),
                "demo1ready",
            ]
        )
        assert not overflows(page)
        page.get_by_role("link", name="colours, version 1").press("Enter")
        expect(page.get_by_label("Pixels become")).to_contain_text("−50 to 130, from the metadata")
        drop(page, "Drop a photo", {"p.png": models.photo([[[110, 90, 30]]])})
        expect(rows(page, "The highest values")).to_contain_text(["green20", "blue15", "red5"])

        page.go_back()
        expect(page.get_by_role("heading", name="The model")).to_have_count(0)
        page.get_by_role("link", name="counter, version 1").click()
        page.get_by_label("Signature", exact=True).select_option("add")
        page.get_by_role("group", name="amount").get_by_label("Values").fill("1, 2")
        page.get_by_role("button", name="Run").click()
        expect(output(page, "sum")).to_be_in_viewport()
        expect(output(page, "sum")).to_contain_text("Values11 22")

        page.get_by_text("Stored models").first.click()
        page.get_by_role("link", name="demo, version 1").click()
        expect(rows(page, "Layers")).to_have_count(24)
        page.get_by_role("link", name="Compare with a device").click()
        pick(page, "Choose a folder", demo / "dump")
        expect(detail(page)).to_contain_text(f"Operation {FAULTY_OPERATION}: CONV_2D fault")
        assert page.url.endswith("#compare/demo@1")
        assert sent() and not any("model" in fields for fields in sent())


def test_unusable_files_are_explained(browser, server, tmp_path):
    with visiting(browser, f"{server.url}/#model") as page:
        drop(page, "Drop a model", {"m.tflite": b"version https://git-lfs"})
        expect(page.get_by_role("alert")).to_contain_text("Git LFS pointer")
        drop(page, "Drop a model", {"m.tflite": negation([1, 2, 2, 3])})
        drop(page, "Drop a photo", {"p.png": b"text"})
        expect(page.get_by_role("alert")).to_contain_text("cannot read p.png")
        page.get_by_role("link", name="Compare with a device").click()
        drop(page, "Drop the device's dump", {"d.npz": b"text"})
        expect(page.get_by_role("alert")).to_contain_text("d.npz")
        (tmp_path / "0.bin").write_bytes(b"abc")
        (tmp_path / "1.bin").write_bytes(bytes(48))
        pick(page, "Choose a folder", tmp_path)
        expect(page.get_by_role("alert")).to_contain_text(re.compile("^'0.bin'.* has 3 bytes"))


def test_the_comparison_marks_the_fault_and_saves_its_report(browser, server, demo, tmp_path):
    with visiting(browser, f"{server.url}/#compare") as page:
        drag(page, "Drop the device's dump", demo / "dump")
        drag(page, "Drop a model", demo / "model.tflite")
        expect(page.locator(".chart .flag")).to_have_text([f"{FAULTY_OPERATION} CONV_2D"])
        expect(detail(page)).to_contain_text(f"Channel {FAULTY_CHANNEL}")
        expect(detail(page)).to_contain_text(f"Isolated{FAULT_STEPS} steps")
        sent = uploads(page)
        report = saved(page, page.get_by_role("button", name="Save the report"))
        assert sent() == []
        (tmp_path / "report.html").write_bytes(report)
        request = json.loads(saved(page, page.get_by_role("button", name="Save a request")))

        for size in {"width": 1280, "height": 800}, NARROW:
            page.set_viewport_size(size)
            page.evaluate("scrollTo(0, 0)")
            page.locator(".chart .target").nth(2).click()
            expect(detail(page)).to_contain_text("Operation 2: DEPTHWISE_CONV_2D exact")
            expect(detail(page)).to_be_in_viewport(ratio=0.99)

        (empty := tmp_path / "empty").mkdir()
        for choose in pick, drag:
            drag(page, "Drop the device's dump", demo / "dump")
            expect(detail(page)).to_be_visible()
            choose(page, "Choose a folder" if choose is pick else "Drop the device's dump", empty)
            expect(page.get_by_role("alert")).to_contain_text("That folder is empty")
            expect(detail(page).or_(page.get_by_text("Save the report"))).to_have_count(0)
    assert [node["op"] for node in request["graph"]["operations"]] == ["CONV_2D"]

    with visiting(browser, (tmp_path / "report.html").as_uri(), NARROW, offline=True) as page:
        expect(detail(page)).to_contain_text(f"Operation {FAULTY_OPERATION}: CONV_2D fault")
        page.keyboard.press("Tab")
        for key, operation in {"ArrowRight": FAULTY_OPERATION + 1, "End": 23, "Home": 0}.items():
            page.keyboard.press(key)
            expect(detail(page)).to_contain_text(f"Operation {operation}:")
        page.get_by_role("button", name="21 MEAN").press("Enter")
        expect(detail(page)).to_be_focused()
        expect(page.get_by_role("slider")).to_have_attribute("aria-valuenow", "21")
        assert not overflows(page)


def test_names_from_files_stay_text(browser, server, tmp_path):
    """The dump also holds a NaN, for which the report has no figure."""
    name = "<img src=x onerror=alert(1)>"
    model, dump, report = (tmp_path / f"{name}.{kind}" for kind in ("tflite", "npz", "html"))
    model.write_bytes(negation([1, 2, 2, 3], MARKUP))
    x = np.arange(12, dtype=np.float32).reshape(1, 2, 2, 3)
    np.savez(dump, **{"0": x, "1": np.where(x == 5, np.nan, -x)})

    def check(page):
        for text in MARKUP, model.name:
            expect(page.get_by_text(text, exact=True).filter(visible=True).first).to_be_visible()
        expect(page.locator("img, b:has-text('&'), body script")).to_have_count(0)

    with visiting(browser, f"{server.url}/#model") as page:
        pick(page, "Choose a model", model)
        check(page)
        page.get_by_role("link", name="Compare with a device").click()
        pick(page, "Choose files", dump)
        expect(detail(page)).to_contain_text("NaN")
        check(page)
        copy = tmp_path / "copy.html"
        copy.write_bytes(saved(page, page.get_by_role("button", name="Save the report")))

    command = ["compare", str(model), str(dump), "--html", str(report)]
    assert CliRunner().invoke(cli.build(), command).exit_code == 1
    for file in report, copy:
        with visiting(browser, file.as_uri(), offline=True) as page:
            check(page)
            assert page.title() == f"{model.name}: opserve compare"


def test_with_a_key_the_reference_is_linked_and_asks_for_it(browser):
    with (
        Server("--workers", "1", env={"OPSERVE_API_KEY": "sesame"}) as server,
        visiting(browser, f"{server.url}/#model") as page,
    ):
        page.get_by_role("textbox", name="API key").fill("sesame")
        page.keyboard.press("Enter")
        page.get_by_role("link", name="API reference").click()
        page.wait_for_url("**/docs")
        page.get_by_role("textbox", name="API key").fill("sesame")
        page.keyboard.press("Enter")
        route = page.locator("#operations-models-list_models")
        route.get_by_text("List Models").click()
        route.get_by_role("button", name="Try it out").click()
        route.get_by_role("button", name="Execute").click()
        expect(route.locator(".live-responses-table")).to_contain_text('"models": []')
        expect(page.locator("body")).not_to_contain_text("sesame")


@pytest.mark.shared
def test_real_models_are_read_as_their_authors_meant(browser, server):
    cat, portrait = MODELS / "samples/chelsea.png", MODELS / "samples/astronaut.png"
    labels = MODELS / "samples/imagenet_labels.txt"
    with visiting(browser, f"{server.url}/#model") as page:
        pick(page, "Choose a model", [MODELS / "pretrainedResnet.tflite", cat, labels])
        expect(page.get_by_role("alert")).to_contain_text(re.compile("1,001 labels.*10 classes"))
        page.get_by_label("Pixels become").select_option("0:255")
        expect(rows(page, "The highest values").first).to_have_text("30.9966")
        pick(page, "Choose a model", MODELS / "published/mobilenet_v1_with_labels.tflite")
        expect(rows(page, "The highest values").first).to_contain_text("Egyptian cat")
        pick(page, "Choose a model", [MODELS / "traffic_model.tflite", portrait])
        expect(page.locator(".found").first).to_be_visible()
        expect(rows(page, "The highest values")).to_have_count(0)
        pick(page, "Choose a model", MODELS / "onnx/ultraface_rfb_320.onnx")
        expect(page.get_by_text("taken as x1, y1, x2, y2")).to_be_visible()
        expect(rows(page, "Boxes")).to_have_text([re.compile(r"0\.3\d, 0\.1\d, 0\.5\d, 0\.3\d")])
