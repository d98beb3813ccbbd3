"""Inspecting a model, running it on a photo and comparing it with a dump, in a browser."""

import json
import re

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect
from typer.testing import CliRunner

from examples.faulty_device import FAULT_STEPS, FAULTY_CHANNEL, FAULTY_OPERATION, picture
from examples.tflite_writer import Writer
from service import cli
from tests.support.litert import run_litert
from tests.web.browser import NARROW, drag, drop, heat_map, overflows, pick, visiting

MARKUP = "</script><!--<script><img src=x onerror=alert(1)><b>&amp;$nonce"


def negation(shape, name="y"):
    writer = Writer()
    x, y = (writer.tensor(each, shape, np.float32) for each in ("x", name))
    writer.operator("NEG", [x], y, "NegOptions", {})
    return writer.finish([x], [y])


def rows(page, table):
    return page.get_by_role("group", name=table, exact=True).locator("tbody tr")


def detail(page):
    return page.get_by_role("region", name="The chosen layer")


def test_a_dropped_model_shows_its_layers_and_classifies_a_photo(browser, server, demo, tmp_path):
    model = (demo / "model.tflite").read_bytes()
    Image.fromarray((picture()[0].astype(int) + 128).astype(np.uint8)).save(tmp_path / "p.png")
    (scores,) = run_litert(model, [picture()])
    with visiting(browser, f"{server.url}/#model", NARROW) as page:
        drop(page, "Drop a model", "model.tflite", model)
        expect(rows(page, "Layers")).to_have_count(24)
        expect(rows(page, "Layers").last).to_contain_text(re.compile(r"SOFTMAX.*0\.003906-1284"))
        page.get_by_label("Check against").select_option("3")
        expect(page.get_by_text("24 of 24 operators need more")).to_be_visible()
        drop(page, "Drop labels", "labels.txt", "".join(f"<i>{n}\n" for n in range(10)).encode())
        pick(page, "Choose a photo", tmp_path / "p.png")
        expect(rows(page, "The highest values").first).to_contain_text(f"<i>{scores.argmax()}")
        np.testing.assert_array_equal(np.int8(heat_map(page)[0]), scores)
        assert not overflows(page)


@pytest.mark.parametrize("shape", [[1, 2, 5, 3], [1, 3, 2, 5], [1, 2, 5]], ids=str)
def test_a_photo_takes_the_layout_and_range_of_a_float_input(browser, server, tmp_path, shape):
    pixels = np.random.default_rng(0).integers(0, 256, (2, 5, 3), np.uint8)
    photo = Image.fromarray(pixels)
    photo.save(tmp_path / "p.png")
    planes = pixels.transpose(2, 0, 1) if len(shape) == 4 else np.asarray(photo.convert("L"))[None]
    with visiting(browser, f"{server.url}/#model") as page:
        drop(page, "Drop a model", "m.tflite", negation(shape))
        page.get_by_label("Pixels become").select_option("-1:1")
        pick(page, "Choose a photo", tmp_path / "p.png")
        expect(page.get_by_label("What the model sees")).to_be_visible()
        np.testing.assert_allclose(np.float32(heat_map(page)), 1 - planes / 127.5, atol=1e-6)


def test_unusable_files_are_explained(browser, server, tmp_path):
    with visiting(browser, f"{server.url}/#model") as page:
        drop(page, "Drop a model", "m.tflite", b"version https://git-lfs")
        expect(page.get_by_role("alert")).to_contain_text("Git LFS pointer")
        drop(page, "Drop a model", "m.tflite", negation([1, 2, 2, 3]))
        drop(page, "Drop a photo", "p.png", b"text")
        expect(page.get_by_role("alert")).to_contain_text("cannot read p.png")
        page.get_by_role("link", name="Compare with a device").click()
        drop(page, "Drop the device's dump", "d.npz", b"text")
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
        for button in "Save the report", "Save a request that reproduces it":
            with page.expect_download() as download:
                page.get_by_role("button", name=button).click()
            download.value.save_as(tmp_path / download.value.suggested_filename)
        page.locator(".chart .target").nth(2).click()
        expect(detail(page)).to_contain_text("Operation 2: DEPTHWISE_CONV_2D exact")
    request = json.loads((tmp_path / f"operation-{FAULTY_OPERATION}.json").read_text())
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

    command = ["compare", str(model), str(dump), "--html", str(report)]
    assert CliRunner().invoke(cli.build(), command).exit_code == 1
    with visiting(browser, report.as_uri(), offline=True) as page:
        check(page)
        assert page.title().startswith(model.name)
