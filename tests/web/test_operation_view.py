"""Trying an operation, in a browser."""

import json
import os
import re
import subprocess
import sys

import numpy as np
import pytest
from playwright.sync_api import expect

from tests.support.server import Server
from tests.web.browser import NARROW, heat_map, overflows, settle, visiting


def choose(page, name):
    page.get_by_label("Operation", exact=True).select_option(name)
    expect(page.get_by_label("The call")).to_contain_text(re.compile(f'/{name}\'|"{name}"'))
    settle(page)


def run(page):
    page.get_by_role("button", name="Run").click()
    settle(page)


def set_tensor(page, name, shape, values):
    field = page.get_by_role("group", name=name, exact=True).first
    field.get_by_label("Shape").fill(", ".join(map(str, shape)))
    field.get_by_label("values").fill(values if isinstance(values, str) else str(values.tolist()))


def test_the_form_of_every_operation_starts_as_a_call_that_works(page, server):
    """The calls are validated in place of being run, which would compile every kernel."""
    settle(page)
    outcomes = page.evaluate(
        """async () => {
          const [{ operationForm }, { toJson }] =
            await Promise.all([import("form.js"), import("snippets.js")]);
          const get = async (...request) => (await fetch(...request)).json();
          const outcomes = {};
          for (const { name } of Object.values(await get("/v1/ops")).flat()) {
            const form = operationForm(await get(`/v1/ops/${name}`));
            const path = `${form.path.replace("/execute", "")}/validate`;
            const body = toJson(form.read());
            outcomes[name] = [JSON.parse(body), await get(path, { method: "POST", body })];
          }
          return outcomes;
        }"""
    )
    assert len(outcomes) > 100
    for name, (body, answer) in outcomes.items():
        assert "outputs" in answer, (name, answer)
        example = server.http.get(f"/v1/ops/{name}").json()["example"]["body"]
        assert body["inputs"].keys() == example["inputs"].keys(), name
        for key, operand in example["inputs"].items():
            if "values" in operand:
                sent, wanted = np.float32(body["inputs"][key]["values"]), operand["values"]
                np.testing.assert_array_equal(sent, np.float32(wanted).ravel(), name)


@pytest.mark.parametrize("types", ["0", "1"], ids=["float32", "float16"])
def test_the_drawn_bins_hold_what_the_server_pooled(page, types):
    rng = np.random.default_rng(0)
    image = rng.permutation(99).reshape(1, 9, 11, 1)
    corners = np.sort(rng.integers(0, 97, (8, 2, 2)) / 4, axis=1).reshape(8, 4)
    page.get_by_label("Types").select_option(types)
    set_tensor(page, "input", image.shape, image)
    set_tensor(page, "boxes", corners.shape, corners)
    set_tensor(page, "batch_index", [8], "0 " * 8)
    for name, value in {"output_width": 3, "height_stride": 3, "width_stride": 2.3}.items():
        page.get_by_label(name).fill(str(value))
    run(page)
    pooled = np.array(heat_map(page), int)
    assert pooled.shape == (8, 2, 3)
    bins = page.locator(".roi .bin title").all_text_contents()
    for text, largest in zip(bins, pooled.ravel(), strict=True):
        _, _, top, bottom, left, right, marked = map(int, re.findall(r"\d+", text))
        assert image[0, top : bottom + 1, left : right + 1].max() == marked == largest


@pytest.mark.parametrize(
    ("label", "text", "words"),
    [
        ("boxes values", "0 0 6 6 4 2 99 10", "box 1 leaves the map"),
        ("input values", "1 2 3", "36"),
        ("batch_index values", "0 <b>x</b>", "batch_index"),
        ("output_height", "0", "1 or more"),
    ],
)
def test_an_error_stands_beside_its_field_until_it_is_mended(page, label, text, words):
    control = page.get_by_label(label)
    good = control.input_value()
    control.fill(text)
    expect(control).to_have_accessible_description(re.compile(words))
    expect(page.get_by_role("alert")).to_have_count(1)
    control.fill(good)
    expect(page.get_by_role("alert")).to_have_count(0)
    assert heat_map(page)


def test_changing_the_types_keeps_the_numbers_that_the_elements_stand_for(page):
    choose(page, "CONV_2D")
    real = np.float32(heat_map(page))
    page.get_by_label("Types").select_option(label="quant8_asymm, int32 (feature level 1)")
    run(page)
    np.testing.assert_array_equal((np.float32(heat_map(page)) - 128) * 0.5, real)


def test_an_error_finds_one_tensor_of_a_list(page):
    choose(page, "CONCATENATION")
    page.get_by_role("button", name="Add one").click()
    run(page)
    assert heat_map(page) == [[list("125656"), list("347878")]]
    page.get_by_label("inputs.2 values").fill("1")
    expect(page.get_by_label("inputs.2 values")).to_have_attribute("aria-invalid", "true")
    expect(page.get_by_label("inputs.1 values")).to_have_attribute("aria-invalid", "false")


@pytest.mark.parametrize(
    ("type", "values"),
    [
        ("TENSOR_INT64", "9007199254740993 -9223372036854775808 0 1"),
        ("TENSOR_FLOAT32", "-0 NaN -Infinity 0.1"),
        ("TENSOR_FLOAT16", "-0 65504 Infinity -0.375"),
        ("TENSOR_BFLOAT16", "-2 0.5 NaN 256"),
    ],
)
def test_awkward_numbers_come_back_as_they_were_typed(page, type, values):
    choose(page, "CAST")
    for control in page.get_by_label("Type", exact=True).all():
        control.select_option(type)
    set_tensor(page, "input", [4], values)
    run(page)
    assert heat_map(page) == [[values.split()]]


def test_with_a_key_the_page_asks_for_it_and_the_copied_calls_work(browser):
    environment = {"OPSERVE_API_KEY": "sesame", "NO_PROXY": "127.0.0.1", "no_proxy": "127.0.0.1"}
    clipboard = {"permissions": ["clipboard-read", "clipboard-write"]}
    with (
        Server("--workers", "1", env=environment) as server,
        visiting(browser, f"{server.url}/#operation/ABS", **clipboard) as page,
    ):
        assert server.http.get("/", headers={"accept": "text/html"}).status_code == 401
        assert server.http.get("/").json()["status"] == 401
        page.get_by_role("textbox", name="API key").fill("wrong")
        page.keyboard.press("Enter")
        expect(page.get_by_role("alert")).to_have_text("That key is wrong.")
        page.keyboard.type("sesame\n")
        set_tensor(page, "input", [1], "-2")
        run(page)
        assert heat_map(page) == [[["2"]]]
        for language, command in {"curl": ["sh", "-c"], "Python": [sys.executable, "-c"]}.items():
            page.get_by_role("button", name=language).click()
            page.get_by_role("button", name="Copy").click()
            expect(page.get_by_text("Copied.")).to_be_visible()
            code = page.evaluate("navigator.clipboard.readText()")
            assert "sesame" not in code
            printed = subprocess.check_output([*command, code], env=os.environ | environment)
            assert json.loads(printed.replace(b"'", b'"'))["outputs"][0]["data"] == "AAAAQA=="


def test_it_works_by_keyboard_on_a_narrow_screen(browser, server):
    with visiting(browser, f"{server.url}/", NARROW) as page:
        expect(page.locator(".roi")).to_have_count(2)
        target = page.get_by_label("output_height")
        for _ in range(30):
            page.keyboard.press("Tab")
            if target.evaluate("control => control === document.activeElement"):
                break
        page.keyboard.type("1\n")
        expect(page.locator(".roi .bin")).to_have_count(4)
        assert heat_map(page) == [[["25", "33"]], [["33", "34"]]]
        assert not overflows(page)
