import io
import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from tests.client.graphs import one_node
from tests.support.shared import MODELS

X = np.arange(-3, 3, dtype=np.float32).reshape(2, 3)


@pytest.fixture(params=["local", "remote"])
def run(request, opserve):
    """Gives the output of a run that must succeed."""
    where = ("--url", request.getfixturevalue("server").url) if request.param == "remote" else ()

    def succeed(*arguments):
        outcome = opserve("run", *arguments, *where, "-o", "y.npy")
        assert outcome.status == 0, outcome.err
        return np.load("y.npy")

    return succeed


@pytest.mark.parametrize(
    ("array", "dtype"),
    [
        (np.asfortranarray(X), "f4"),
        (X.astype(">f4"), "f4"),
        (X.astype("f8"), "f4"),
        (X.astype(">i8"), "i4"),
        (X.astype("f2"), "f2"),
    ],
)
def test_npy_files_as_people_save_them(run, array, dtype):
    np.save("x.npy", array)
    y = run("abs", "x.npy")
    assert y.dtype == dtype and np.array_equal(y, np.abs(X))


def test_literals_names_archives_and_raw_files(run):
    np.save("x.npy", X)
    np.savez("both.npz", X, -X)
    np.savez("named.npz", input=X, shape=[3, 2])
    X.tofile("x.bin")
    assert np.array_equal(run("CONCATENATION", "both.npz", "1"), np.hstack([X, -X]))
    assert np.array_equal(run("EXPAND_DIMS", "x.npy", "-1"), X[..., None])
    assert run("RESHAPE", "named.npz").shape == (3, 2)
    assert run("RESHAPE", "shape=[6,1]", "input=x.npy").shape == (6, 1)
    assert np.array_equal(run("ABS", "x.bin,type=float32,shape=-1x3"), np.abs(X))


def test_quantization_and_output_types(run):
    output = "--output-type", "uint8,scale=0.125,zero_point=1"
    assert run("RSQRT", "[4,10],type=uint8,scale=0.5,zero_point=2", *output).tolist() == [9, 5]
    assert run("CAST", "[-1,300]", "1", "--output-type", "uint8").tolist() == [255, 44]
    assert run("CAST", f"[{2**40 + 1}]", "--output-type", "uint64").tolist() == [2**40 + 1]


def test_a_graph_gives_raw_files_their_type_and_shape(run):
    Path("g.json").write_text(json.dumps(one_node(shape=[None, 3])))
    X.tofile("x.raw")
    np.save("row.npy", [-1, 2, -3])
    assert np.array_equal(run("g.json", "x.raw"), np.abs(X))
    assert run("g.json", "x=row.npy").tolist() == [[1, 2, 3]]


def test_a_photo_is_resized_whole_and_scaled(run):
    photo = Image.fromarray(np.random.default_rng(0).integers(0, 256, (9, 14, 3), np.uint8))
    photo.save("p.png")
    pixels = np.asarray(photo.resize((6, 5), Image.Resampling.BILINEAR))[None]
    Path("g.json").write_text(json.dumps(one_node("NEG", shape=[1, 5, 6, 3])))
    assert np.allclose(-run("g.json", "p.png", "--range", "-1:1"), pixels / 127.5 - 1, atol=1e-6)
    signed = run("CAST", "p.png,type=int8,shape=1x3x5x6", "--output-type", "int32")
    assert np.array_equal(signed + 128, pixels.transpose(0, 3, 1, 2))


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ("type=float32", "0..1"),
        ("type=QUANT16_SYMM,scale=0.001", "0..0.255"),
        ("type=int32", "0..255"),
        ("type=QUANT16_SYMM,scale=0.001,range=0:1", None),
        ("type=uint8", None),
    ],
)
def test_a_photos_range_is_named_where_it_is_a_guess(opserve, options, said):
    Image.new("RGB", (2, 2)).save("p.png")
    arithmetic = "--arithmetic", "litert-reference"
    status, _, err = opserve("run", "RESHAPE", f"p.png,{options}", "[-1]", *arithmetic)
    assert status == 0
    assert f"pixels were scaled to {said};" in err if said else not err


def test_several_outputs_and_labels(opserve):
    Path("labels.txt").write_text("0 ant\n1 bee\n2 cat\n")
    out = opserve("run", "ABS", "[1.0,-3,2]", "--labels", "labels.txt", "--top", "2").out
    assert [line.split() for line in out.splitlines()[2:]] == [["1", "3", "bee"], ["2", "2", "cat"]]
    split = "run", "SPLIT", "[1.0,2]", "0", "2"
    assert opserve(*split, "-o", "all.npz", "-o", "a.bin", "-o", "b.npy").status == 0
    assert [x.tolist() for x in np.load("all.npz").values()] == [[1], [2]]
    assert (np.fromfile("a.bin", "f4").tolist(), np.load("b.npy").tolist()) == ([1], [2])
    assert "there are 2 outputs" in opserve(*split, "-o", "one.npy").err


@pytest.mark.parametrize(
    ("target", "advice"),
    [("CAST", "with --output-type"), ("mobilenet", "--url"), ("SQRTT", "did you mean 'SQRT'")],
)
def test_advice_is_in_the_commands_terms(opserve, target, advice):
    status, _, err = opserve("run", target, "[1.0]")
    assert status == 2 and advice in err


def test_labels_that_the_terminal_cannot_show(opserve, monkeypatch):
    Path("labels.txt").write_text("café\n", "utf-8")
    terminal = io.BytesIO()
    monkeypatch.setattr("sys.stdout", io.TextIOWrapper(terminal, "ascii", write_through=True))
    assert opserve("run", "ABS", "[1.0]", "--labels", "labels.txt").status == 0
    assert b"caf\\xe9" in terminal.getvalue()


def npy(array):
    stream = io.BytesIO()
    np.save(stream, array)
    return stream.getvalue()


@pytest.mark.parametrize(
    ("argument", "content", "cause"),
    [
        ("x.npy", None, "No such file"),
        ("x.npy", b"", ".npy file"),
        ("x.npy", npy(X)[:-3], ".npy file"),
        ("x.npy", npy(X).replace(b"(2, 3)", b"(2, 3 "), ".npy file"),
        ("x.npy", npy(np.array([{}])), "pickled"),
        ("x.npy", npy(np.array(["a"])), "<U1"),
        ("x.npy", npy(np.array([1j])), "complex"),
        ("x.npy", npy(np.array([1e300])), "too large"),
        ("x.npy,type=uint8", npy(np.array([256])), "does not fit"),
        ("x.npy,scal=2", npy(X), "did you mean 'scale'"),
        ("x.npy,shape=5x5", npy(X), "has shape [2, 3]"),
        ("x.npz", b"PK\3\4junk", ".npz file"),
        ("x.bin", b"1234", "type is not known"),
        ("x.bin,type=float32,shape=2", b"12345", "5 bytes"),
        ("x.png", b"\x89PNG\r\n", "photo"),
        ("x.csv", b"1,2", "give a .npy"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_unusable_file_gets_one_line_that_names_it(opserve, argument, content, cause):
    name = argument.partition(",")[0]
    if content is not None:
        Path(name).write_bytes(content)
    status, _, err = opserve("run", "ABS", argument)
    assert status == 2 and err.count("\n") == 1
    assert name in err and cause in err


@pytest.mark.parametrize("name", ["m.json", "m.tflite"])
@pytest.mark.parametrize("content", [None, b"", b"[1]"])
def test_an_unusable_model_is_named(opserve, name, content):
    if content is not None:
        Path(name).write_bytes(content)
    status, _, err = opserve("run", name, "[1]")
    assert status == 2 and err.count(name) == 1 and err.count("\n") == 1


@pytest.mark.shared
@pytest.mark.parametrize(
    ("model", "best"),
    [
        ("mobilenet_v2_1.0_224_quant", "286 213 Egyptian"),
        ("tf2_mobilenet_v2_1.0_224_ptq", "286 200 Egyptian"),
    ],
)
def test_the_cat(opserve, model, best):
    photo, labels = MODELS / "samples/chelsea.png", MODELS / "samples/imagenet_labels.txt"
    out = opserve("run", MODELS / f"{model}.tflite", photo, "--labels", labels).out
    assert out.splitlines()[2].split()[:3] == best.split()


@pytest.mark.shared
@pytest.mark.parametrize(
    ("model", "options", "score"),
    [("pretrainedResnet", ",range=0:255", 0.99656), ("pretrainedResnet_quant", "", 127)],
)
def test_the_cat_among_ten_classes(opserve, model, options, score):
    opserve("run", MODELS / f"{model}.tflite", f"{MODELS}/samples/chelsea.png{options}", "-oy.npy")
    assert np.load("y.npy")[0, 3] == pytest.approx(score, abs=1e-4)
