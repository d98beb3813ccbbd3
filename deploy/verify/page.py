"""The web page in Firefox, through the shipped nginx, to two replicas that have an API key."""

import shutil
import tempfile
from contextlib import redirect_stdout
from pathlib import Path

import numpy as np

from deploy.verify.commands import require
from deploy.verify.firefox import firefox
from deploy.verify.replicas import start_nginx, two_replicas
from examples import faulty_device
from tests.support.litert import run_litert
from tests.web import models

URL, KEY = "http://127.0.0.1:8080", "sesame"
SIZES = (1280, 800), (360, 740)


def page():
    with tempfile.TemporaryDirectory() as scratch:
        files = Path(scratch)
        with redirect_stdout(None):
            faulty_device.main(files)
        with two_replicas(KEY, {"demo.tflite": files / "model.tflite"}) as (start, _, _):
            start_nginx(start)
            for size in SIZES:
                shutil.rmtree(downloads := files / "downloads", ignore_errors=True)
                downloads.mkdir()
                with firefox(downloads) as tab:
                    tab.resize(*size)
                    for steps in _operation, _stored_model, _dropped_models, _comparison:
                        steps(tab, files)
                    _reference(tab)
                    version = tab.driver.capabilities["browserVersion"]
    return f"every view, the saved report and /docs work in Firefox {version}, wide and narrow"


def _enter(tab, path):
    tab.driver.get(URL + path)
    tab.control("API key").send_keys(KEY)
    tab.find("button", "Continue").click()


def _operation(tab, _):
    _enter(tab, "/")
    tab.find(".roi")
    tab.select("Operation", "ABS")
    tab.find("pre", "/v1/ops/ABS")
    for control, text in (tab.control("Shape"), "2"), (tab.find("textarea"), "-1.5 7"):
        control.clear()
        control.send_keys(text)
    tab.find("button", "Run").click()
    tab.find("table.heat", "1.5 7")
    tab.require_in_view("table.heat")
    tab.driver.back()
    tab.find(".roi")


def _stored_model(tab, files):
    tab.find("nav a", "Inspect a model").click()
    tab.find(".stored tr", "unavailable")
    tab.find(".stored a", "demo").click()
    tab.choose("Drop a photo", files / "input.npy")
    scores = np.load(tab.save("Save as .npy", "layer23_softmax_0.npy"))
    (expected,) = run_litert((files / "model.tflite").read_bytes(), [faulty_device.picture()])
    require(np.array_equal(scores, expected), f"the page saved {scores}; LiteRT gives {expected}")


def _dropped_models(tab, files):
    noise = np.random.default_rng(0).integers(0, 256, (900, 1200, 3))
    contents = {
        "detector.tflite": models.detector(),
        "noise.png": models.photo(noise),  # more than nginx keeps in memory
        "scores.npy": models.npy(np.float32([[0, 0, 0.75], [0, 0, 0]])),
        "labels.txt": b"red\ngreen\nblue\n",
        "segmenter.tflite": models.negation([1, 2, 2, 3]),
        "yellow.webp": models.photo(np.full((4, 4, 3), [255, 255, 0]), "WEBP"),
    }
    paths = [files / name for name in contents]
    for path in paths:
        path.write_bytes(contents[path.name])
    tab.choose("Drop a model", *paths[:4])
    tab.find(".found", "blue: 0.75")
    tab.require_in_view(".photo")
    tab.choose("Drop a model", *paths[3:])
    tab.find(".readings tr", "blue 100%")
    tab.find(".mask")


def _comparison(tab, files):
    fault = f"Operation {faulty_device.FAULTY_OPERATION}: CONV_2D"
    tab.find("nav a", "Compare with a device").click()
    tab.find("summary", "Stored models").click()
    tab.find(".stored a", "demo").click()
    tab.choose("Drop the device's dump", *(files / "dump").iterdir())
    tab.find(".detail", fault)
    tab.find(".chart .target").click()
    tab.find(".detail", "Operation 0:")
    tab.require_in_view(".detail")
    tab.driver.get(tab.save("Save the report", "report.html").as_uri())
    tab.find(".detail", fault)


def _reference(tab):
    _enter(tab, "/docs")
    tab.find("#operations-models-list_models button").click()
    tab.find(".try-out__btn").click()
    tab.find("button.execute").click()
    tab.find(".live-responses-table", '"demo"')
