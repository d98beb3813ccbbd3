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
    expect(page.get_by_label("The call")).to_contain_text(re.compile(rf'/{name}\?|"{name}"'))
    settle(page)


def run(page):
    page.get_by_role("button", name="Run").click()
    settle(page)


def retype(page, start):
    """Choose the first of Types whose text starts so."""
    control = page.get_by_label("Types")
    texts = control.locator("option").all_text_contents()
    control.select_option(label=next(text for text in texts if text.startswith(start)))
    settle(page)


def field(page, name):
    return page.get_by_role("group", name=name, exact=True).first


def typed(page, name):
    return page.get_by_label(f"{name} values").input_value().split()


def set_tensor(page, name, shape, values):
    field(page, name).get_by_label("Shape").fill(", ".join(map(str, shape)))
    text = values if isinstance(values, str) else str(values.tolist())
    field(page, name).get_by_label("values").fill(text)


def test_the_form_of_every_operation_starts_as_a_call_that_works(page, server):
    """The calls are validated in place of being run, which would compile every kernel."""
    settle(page)
    outcomes = page.evaluate(
        """async () => {
          const [{ operationForm }, { graphForm }, { toJson }] =
            await Promise.all(["form.js", "graph-form.js", "json.js"].map((x) => import(x)));
          const get = async (...request) => (await fetch(...request)).json();
          const outcomes = {};
          for (const { name } of Object.values(await get("/v1/ops")).flat()) {
            const declaration = await get(`/v1/ops/${name}`);
            const form = (declaration.example.body.graph ? graphForm : operationForm)(declaration);
            const path = `${form.path.replace("/execute", "")}/validate`;
            const body = toJson(await form.read());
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
    settle(page)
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


def test_a_scale_fits_the_data_and_the_typed_values_come_back(page):
    choose(page, "ADD")
    set_tensor(page, "a", [2, 2], "0.1 0.2 0.3 100")
    retype(page, "quant8_asymm (")
    a = field(page, "a")
    assert float(a.get_by_label("Scale", exact=True).input_value()) == pytest.approx(100 / 255)
    assert typed(page, "a") == ["0", "1", "1", "255"]
    expect(a).to_contain_text("Stands for 0 0.3922 0.3922 100")
    expect(a).to_contain_text("by up to 0.192")
    page.get_by_label("b values").fill("0 255")
    retype(page, "quant16_symm")
    expect(page.get_by_label("Arithmetic")).to_have_value("litert-reference")
    retype(page, "float32")
    assert typed(page, "a") == ["0.1", "0.2", "0.3", "100"]
    expect(a).not_to_contain_text("by up to")
    expect(page.get_by_label("Arithmetic")).to_have_value("nnapi")


@pytest.mark.parametrize(
    ("op", "label", "types"),
    [
        ("CONV_2D", "bias values", "quant8_asymm, quant8_symm_per_channel"),
        ("CONV_2D", "bias values", "quant8_asymm_signed, quant4"),
        ("PAD_V2", "value", "quant8_asymm, int32"),
    ],
)
def test_a_quantized_result_shows_the_same_real_numbers(page, op, label, types):
    choose(page, op)
    page.get_by_label(label, exact=True).fill("10")
    run(page)
    wanted = np.float32(heat_map(page))
    retype(page, types)
    shown = page.locator(".heat small").all_inner_texts()
    assert [float(text.strip(" =")) for text in shown] == wanted.ravel().tolist()
    retype(page, "float32")
    assert page.get_by_label(label, exact=True).input_value() == "10"


@pytest.mark.parametrize(
    "ops",
    [
        ["LOGISTIC", "INTEGER_MATMUL", "DEQUANTIZE_ROWS"],
        pytest.param(None, marks=pytest.mark.shared),
    ],
    ids=["some", "all"],
)
def test_the_form_works_in_each_choice_of_types(page, ops):
    """One after another, as a user would choose them."""
    refusals, count = page.evaluate(
        """async (names) => {
          const [{ operationForm }, { toJson }] =
            await Promise.all([import("form.js"), import("json.js")]);
          const get = async (...request) => (await fetch(...request)).json();
          names ??= Object.values(await get("/v1/ops")).flat().map(({ name }) => name);
          let [refusals, count] = [[], 0];
          for (const name of names) {
            const declaration = await get(`/v1/ops/${name}`);
            if (declaration.type_choices.length < 2 || declaration.example.body.graph) continue;
            const form = operationForm(declaration);
            const types = form.content[0].querySelector("select");
            for (const index of [...declaration.type_choices.keys(), 0]) {
              types.value = index;
              types.dispatchEvent(new Event("input"));
              const body = toJson(await form.read().catch((error) => error.message));
              const { detail } = await get(`${form.path}/validate`, { method: "POST", body });
              if (detail || types.value != index) refusals.push([name, index, detail, body]);
              count++;
            }
          }
          return [refusals, count];
        }""",
        ops,
    )
    assert count > 10
    assert not refusals


def test_a_pad_value_follows_a_scale_that_is_edited(page):
    choose(page, "PAD_V2")
    retype(page, "quant8_asymm, int32")
    stored = int(page.get_by_label("value", exact=True).input_value())
    field(page, "input").get_by_label("Scale", exact=True).fill("2")
    retype(page, "float32")
    assert int(page.get_by_label("value", exact=True).input_value()) == 2 * stored


def test_64_bit_integers_keep_their_digits_in_other_types(page):
    choose(page, "CAST")
    retype(page, "int64")
    set_tensor(page, "input", [1], "9007199254740993")
    for types in "uint64", "float32", "int64":
        retype(page, types)
        if types != "float32":
            assert typed(page, "input") == heat_map(page)[0][0] == ["9007199254740993"]
            expect(page.get_by_label("The call")).to_contain_text("[9007199254740993]")


def test_another_type_mends_values_that_did_not_fit(page):
    choose(page, "ABS")
    retype(page, "int32")
    set_tensor(page, "input", [2], "-0.5 1e20")
    expect(page.get_by_role("alert")).to_contain_text("does not fit")
    page.get_by_label("Declare its type").check()
    field(page, "output").get_by_label("Shape").fill("-1")
    retype(page, "float32")
    assert np.float32(heat_map(page)).tolist() == np.float32([[[0.5, 1e20]]]).tolist()


def test_go_there_reaches_the_control_at_fault(page):
    choose(page, "CONV_2D")
    retype(page, "quant8_asymm, int32")
    for name, label, text in [
        ("input", "Scale", "-1"),
        ("input", "Scale", "half"),
        ("input", "Zero point", "256"),
        ("input", "Shape", "1, -2"),
        ("input", "Shape", "12"),
        ("input", "input values", "1 2"),
        ("filter", "filter values", "1 2 3 256"),
        ("bias", "Scale", "3"),
        ("output", "Scale", "0"),
        ("output", "Shape", "7, 7"),
    ]:
        control = field(page, name).get_by_label(label, exact=True)
        good = control.input_value()
        control.fill(text)
        run(page)
        page.get_by_role("button", name="Go there").click()
        expect(control, page.get_by_role("alert").inner_text()).to_be_focused(timeout=1000)
        expect(control).to_be_in_viewport()
        expect(page.locator("[aria-invalid=true]")).to_have_count(1)
        control.fill(good)


@pytest.mark.parametrize("op", ["ROI_POOLING", "TRANSPOSE_CONV_2D"])
def test_nchw_transposes_the_input(page, op):
    choose(page, op)
    wanted = heat_map(page)
    for choice in "true", "false":
        page.get_by_label("nchw").select_option(choice)
        settle(page)
        assert heat_map(page) == wanted


def test_what_was_typed_is_transposed_too(page):
    choose(page, "MAX_POOL_2D")
    image = np.arange(12).reshape(1, 2, 3, 2) + 0.1
    set_tensor(page, "input", image.shape, image)
    retype(page, "quant8_asymm (")
    page.get_by_label("nchw").select_option("true")
    retype(page, "float32")
    assert field(page, "input").get_by_label("Shape").input_value() == "1, 2, 2, 3"
    assert list(map(float, typed(page, "input"))) == image.transpose(0, 3, 1, 2).ravel().tolist()


@pytest.mark.parametrize(
    "viewport", [{"width": 1280, "height": 800}, NARROW], ids=["wide", "phone"]
)
def test_run_brings_the_result_into_view(browser, server, viewport):
    with visiting(browser, f"{server.url}/#operation/CONV_2D", viewport) as page:
        run(page)
        expect(page.locator("table.heat")).to_be_in_viewport(ratio=1)
        assert not overflows(page)


def test_the_address_and_the_view_agree_going_back_and_forward(page):
    chooser = page.get_by_label("Operation", exact=True)
    choose(page, "ADD")
    page.get_by_label("b values").fill("7 8")
    page.go_back()
    expect(chooser).to_have_value("ROI_POOLING")
    expect(page.get_by_label("boxes values")).to_be_visible()
    page.go_forward()
    expect(page.get_by_label("b values")).to_have_value("7 8")
    page.get_by_role("link", name="Compare").click()
    page.get_by_role("link", name="Try an operation").click()
    expect(chooser).to_have_value("ADD")
    assert page.url.endswith("#operation/ADD")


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
        settle(page)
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
            assert json.loads(printed.replace(b"'", b'"'))["outputs"][0]["values"] == [2]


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
