"""Dumps as devices write them."""

import io
import itertools
import zipfile

import numpy as np
import pytest

import core_ops
from core_ops.model.limits import Limits, limited
from examples.faulty_device import picture
from tests.oracle.tensors import F32, QS8, Tensor
from tests.support.devices import Fault, litert_dump
from tests.support.litert import OPTIMIZED, XNNPACK, ModelBuilder
from tests.trace.conftest import faulty, own_profiles


def npy(array):
    stream = io.BytesIO()
    np.save(stream, array)
    return stream.getvalue()


@pytest.fixture(scope="module")
def dump(small):
    """With a fault in operation 7, which no way of writing it may hide or move."""
    return small.device.plant(small.clean, Fault("bias", 7), np.random.default_rng(0))


def assert_understood(small, files, *assumed, **options):
    report = core_ops.compare(small.model, files, **options)
    assert (faulty(report), own_profiles(report)) == ([7], [XNNPACK])
    assert report["counts"]["unchecked"] == 0
    assert len(report["assumptions"]) == len(assumed), report["assumptions"]
    assert all(word in " ".join(report["assumptions"]) for word in assumed)


@pytest.mark.parametrize(
    "spell",
    [
        lambda i, name: f"{i}.bin",
        lambda i, name: f"run/{i:04}.RAW",
        lambda i, name: f"tensor_{i}.bin",
        lambda i, name: f"{name}.bin",
        lambda i, name: name.replace("/", "_").replace(":", "_") + ".raw",
        lambda i, name: name.replace("/", "__").replace(":", "-") + ".bin",
        lambda i, name: f"{i}_{name.replace('/', '.').replace(':', '')}.bin",
    ],
)
def test_file_names(small, dump, spell, tmp_path):
    for index, array in dump.items():
        path = tmp_path / spell(index, small.names[index])
        path.parent.mkdir(exist_ok=True)
        array.tofile(path)
    (tmp_path / ".DS_Store").write_text("")
    assert_understood(small, tmp_path)


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_npz_by_name(small, dump, save, tmp_path):
    save(tmp_path / "d.npz", **{small.names[index]: array for index, array in dump.items()})
    assert_understood(small, tmp_path / "d.npz")
    assert_understood(small, tmp_path)


@pytest.mark.parametrize(
    "change", [np.asfortranarray, np.squeeze, np.ravel, lambda array: array.astype(">i4")]
)
def test_headers_are_honoured(small, dump, change):
    assert_understood(small, {f"{index}.npy": npy(change(x)) for index, x in dump.items()})


@pytest.mark.parametrize(
    ("elements", "is_nchw", "is_raw", "with_input"),
    list(itertools.product(["int8", "uint8", "float32"], *[[False, True]] * 3)),
)
def test_types_and_layouts(small, dump, elements, is_nchw, is_raw, with_input):
    def written(index, array):
        scale, zero_point = small.quantization(index)
        if index or with_input:
            steps = array.astype(np.float32)
            options = {"uint8": steps + 128, "float32": (steps - zero_point) * scale}
            array = options.get(elements, array).astype(elements)
            array = array.transpose(0, 3, 1, 2) if is_nchw and array.ndim == 4 else array
        return array.tobytes() if is_raw else npy(array)

    files = {f"{i}.{'bin' if is_raw else 'npy'}": written(i, x) for i, x in dump.items()}
    assumed = {"uint8": ["by 128"], "float32": ["quantized again"]}.get(elements, [])
    assert_understood(small, files, *assumed, *["NCHW"] * is_nchw)


def test_a_given_layout_is_not_second_guessed(small, dump):
    files = {f"{i}.bin": np.moveaxis(x, -1, 1).tobytes() for i, x in dump.items()}
    assert_understood(small, files, "NCHW", layout="nchw")
    assert len(core_ops.compare(small.model, files, layout="nhwc")["faults"]) > 10


def test_integers_saved_as_floats(small, dump):
    assert_understood(small, {i: np.float32(x) for i, x in dump.items()}, "integers as floats")


def test_real_numbers_beyond_the_range_are_a_fault(small):
    index = small.outputs[-1]
    reals = (small.clean[index] + np.float32(128)) / 256
    reals[0, reals.argmin()] = -0.5
    assert faulty(core_ops.compare(small.model, small.clean | {index: reals})) == [23]


def test_constants_and_scratch_tensors_are_set_aside(small):
    report = core_ops.compare(small.model, litert_dump(small.data, [picture()], "litert-optimized"))
    assert (report["faults"], own_profiles(report)) == ([], [OPTIMIZED])
    assert ["constants" in x or "no tensor" in x for x in report["assumptions"]] == [True, True]


def pickled():
    return npy(np.array([{}], object))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("3.bin", bytes(4095), "4,095 bytes, but .* takes 4,096, or 16,384 as float32"),
        ("3.bin", bytes(8192), "2 samples"),
        ("3.bin", np.random.default_rng(0).bytes(16384), "far from the tensor's range"),
        ("3.bin", b"", "0 bytes"),
        ("3.npy", npy(np.zeros((1, 8, 32, 16), np.int8)), r"shape \[1, 8, 32, 16\]"),
        ("3.npy", npy(np.zeros((2, 16, 16, 16), np.int8)), r"shape \[2, 16, 16, 16\]"),
        ("3.npy", npy(np.zeros(4096, np.int8))[:-1], "header promises 4,096"),
        ("3.npy", npy(np.full(4096, 300)), "does not fit"),
        ("3.npy", npy(np.full(4096, np.nan)), "NaN"),
        ("3.npy", npy(np.zeros(4096, complex)), "real numbers"),
        ("3.npy", pickled(), "pickled"),
        ("3.npy", bytes(4096), "cannot be read as a .npy file"),
        ("more.npz", b"PK", "cannot be read as a .npz"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_unusable_file_is_named(small, name, content, message):
    files = {index: x for index, x in small.clean.items() if index != 3} | {name: content}
    with pytest.raises(core_ops.OpserveError, match=f"'{name}'.*{message}"):
        core_ops.compare(small.model, files)


def test_two_files_for_one_tensor(small):
    same = small.clean | {"image.bin": picture().tobytes()}
    assert not core_ops.compare(small.model, same)["faults"]
    with pytest.raises(core_ops.Invalid, match=r"'0' and 'image\.bin' both stand for tensor 0"):
        core_ops.compare(small.model, small.clean | {"image.bin": picture(1).tobytes()})


def test_too_little_to_compare(small):
    with pytest.raises(core_ops.Invalid, match=r"lacks the model's input.*'photo\.bin'"):
        core_ops.compare(small.model, {3: small.clean[3], "photo.bin": picture().tobytes()})
    with pytest.raises(core_ops.Invalid, match="nothing to compare"):
        core_ops.compare(small.model, {0: picture()})


def test_an_archive_is_held_to_the_size_limit(small):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("3.bin", bytes(10**6))
    with limited(Limits(max_bytes=10**5)), pytest.raises(core_ops.TooLarge, match="unpacked"):
        core_ops.compare(small.model, {"d.zip": stream.getvalue()})


X = np.float32([1, -2, 3])


def negations(*names):
    like, builder = Tensor(F32, X), ModelBuilder()
    x = builder.input(like, names[0])
    for name in names[1:]:
        builder.operator("NEG", [x], [x := builder.output(like, name)])
    return builder.build()


@pytest.mark.parametrize(
    ("names", "files"),
    [
        (["x", "a/b", "a:b"], {"x": X, "a_b": -X}),
        (["x", "y", "y"], {"x": X, "y": -X}),
        (["1", "0"], {"0": X, "1": -X}),
    ],
)
def test_an_ambiguous_name_is_refused(names, files):
    with pytest.raises(core_ops.Invalid, match=r"'\w+' is ambiguous: it could be tensor"):
        core_ops.compare(negations(*names), files)


@pytest.mark.parametrize("keys", [["x", "2", "1"], ["0", "1", "2"]])
def test_other_files_tell_whether_a_number_is_a_name(keys):
    report = core_ops.compare(negations("x", "2", "1"), dict(zip(keys, (X, -X, X), strict=True)))
    assert report["counts"]["exact"] == 2


def test_a_name_too_long_for_a_file_may_be_cut_short():
    first, second = "a/b;" * 80, "a/b;" * 70 + "c"
    files = {"x": X, first.replace("/", "_")[:251] + ".bin": (-X).tobytes()}
    assert core_ops.compare(negations("x", first), files)["counts"]["exact"] == 1
    with pytest.raises(core_ops.Invalid, match="ambiguous"):
        core_ops.compare(negations("x", first, second), files)


def test_half_length_files_are_float16_only_if_all_are():
    model, halves = negations("x", "y", "z"), np.float16(X)
    files = {"x.bin": X.tobytes(), "y.bin": (-halves).tobytes(), "z.bin": halves.tobytes()}
    assert core_ops.compare(model, files)["counts"]["exact"] == 2
    with pytest.raises(core_ops.Invalid, match=r"'y\.bin'.*set the precision to float16"):
        core_ops.compare(model, files | {"z.bin": X.tobytes()})


@pytest.mark.parametrize("batch", [1, 3, 4])
@pytest.mark.parametrize("is_real", [False, True])
def test_an_open_batch_follows_from_the_input(batch, is_real):
    x = np.random.default_rng(0).integers(-128, 128, (batch, 24), np.int8)
    like, builder = Tensor(QS8, x[:1], 0.5, 0), ModelBuilder()
    builder.operator("RELU", [builder.input(like)], [builder.output(like)])
    for tensor in builder.graph.tensors:
        tensor.shapeSignature = [-1, 24]
    arrays = [array * np.float32(0.5) if is_real else array for array in (x, np.maximum(x, 0))]
    files = {f"{index}.bin": array.tobytes() for index, array in enumerate(arrays)}
    (layer,) = core_ops.compare(builder.build(), files)["layers"]
    assert (layer["verdict"], layer["tensor"]["shape"]) == ("exact", [batch, 24])
