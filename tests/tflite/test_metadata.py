"""A file's metadata, and the archive packed at its end."""

import struct
import zipfile

import numpy as np
import pytest

import core_ops
from core_ops import Malformed, TooLarge
from tests.tflite.models import f32, real, single
from tests.tflite.streaming import VALUE_LABELS, classifier, packed, sign

COLOURS = ["red", "green", "blue"]
MODEL = classifier().build()


def test_labels_and_normalization_are_read():
    model = core_ops.load(packed(MODEL))
    assert model.warnings == []
    assert model.metadata == {
        "name": "Colours",
        "license": "CC0",
        "files": ["classes.txt"],
        "normalization": {"t0": {"mean": [100, 50, 0], "std": [2]}},
        "labels": {"t2": COLOURS},
        "value_labels": {},
    }


def test_they_follow_a_signatures_names():
    net = classifier(kind=VALUE_LABELS)
    sign(net, "classify", 0, {"photo": 0}, {"classes": 2})
    found = core_ops.load(packed(net.build()), signature="classify").metadata
    assert list(found["normalization"]) == ["photo"]
    assert (found["labels"], found["value_labels"]) == ({}, {"classes": COLOURS})


@pytest.mark.parametrize(
    "content",
    [
        b"\xef\xbb\xbfred\r\ngreen\r\nblue\r\n\r\n",
        b"0 red\n1  green\n2:blue",
        "red\rgreen\rblue".encode("utf-16"),
    ],
)
def test_labels_as_people_save_them(content):
    assert (
        core_ops.load(packed(MODEL, {"classes.txt": content})).metadata["labels"]["t2"] == COLOURS
    )


def test_packed_labels_without_metadata_go_to_the_output_of_their_length():
    for count, want in (3, {"t1": COLOURS}), (4, {}):
        data = packed(single("NEG", [f32(1, count)]).build(), {"labels.txt": "\n".join(COLOURS)})
        assert core_ops.load(data).metadata["labels"] == want


def damaged_metadata():
    net = classifier()
    net.model.buffers[-1].data = net.model.buffers[-1].data[:24]
    return packed(net.build())


@pytest.mark.parametrize(
    ("data", "warning"),
    [
        (MODEL, "'classes.txt', which are not packed"),
        (damaged_metadata(), "the metadata is damaged"),
        (packed(classifier(std=[0]).build()), "normalization of 't0' cannot be used"),
        (packed(classifier(mean=[np.nan]).build()), "normalization of 't0' cannot be used"),
    ],
    ids=range(4),
)
def test_metadata_that_makes_no_sense_is_a_warning(data, warning):
    (found,) = core_ops.load(data).warnings
    assert warning in found


def overwritten(data, mark, offset, replacement):
    at = data.rindex(mark) + offset
    return data[:at] + replacement + data[at + len(replacement) :]


STORED = packed(MODEL, compression=zipfile.ZIP_STORED)
BOMB = packed(MODEL, {"classes.txt": bytes(3 * 2**20)})
DIRECTORY = b"PK\x01\x02"


@pytest.mark.parametrize(
    ("data", "error", "cause"),
    [
        (STORED[:-30], Malformed, "archive packed in the model is cut short"),
        (overwritten(STORED, b"green", 0, b"x"), Malformed, "'classes.txt', in the archive .* CRC"),
        (overwritten(STORED, DIRECTORY, 0, b"xx"), Malformed, "archive packed .* a zip file"),
        (packed(MODEL, compression=zipfile.ZIP_BZIP2), Malformed, "compressed in a rare way"),
        (BOMB, TooLarge, "'classes.txt', .* has 3,145,728 bytes; the limit is 2,097,152"),
        (overwritten(BOMB, DIRECTORY, 24, struct.pack("<I", 9)), Malformed, "CRC"),
        (overwritten(BOMB, DIRECTORY, 24, struct.pack("<I", 2**30)), TooLarge, "would unpack to"),
        (packed(MODEL, dict.fromkeys(map(str, range(1025)), "")), TooLarge, "too many files"),
    ],
    ids=range(8),
)
def test_a_broken_or_oversized_archive_is_refused(data, error, cause):
    with pytest.raises(error, match=cause):
        core_ops.load(data)


def test_weights_that_look_like_an_archive_are_none():
    weights = np.frombuffer(b"PK\x05\x06" + b"\x01" * 28, np.float32)
    net = single("ADD", [f32(8), real(weights)], options="Add")
    assert core_ops.load(net.build()).metadata["files"] == []
