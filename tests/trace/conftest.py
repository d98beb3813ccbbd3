from types import SimpleNamespace

import pytest

import core_ops
from examples.faulty_device import Classifier, picture
from tests.support.devices import Device
from tests.support.litert import BACK_ENDS


@pytest.fixture(scope="session")
def small():
    """The example's classifier, and LiteRT's tensors for it under XNNPACK."""
    data = Classifier().model
    device = Device(data, "xnnpack")
    return SimpleNamespace(
        data=data,
        model=core_ops.load(data),
        device=device,
        clean=device.run([picture()]),
        outputs=device.outputs,
        names=[tensor.name.decode() for tensor in device.graph.tensors],
        quantization=lambda index: (
            device.graph.tensors[index].quantization.scale[0],
            int(device.graph.tensors[index].quantization.zeroPoint[0]),
        ),
    )


def own_profiles(report):
    """Those of NNAPI and this machine's LiteRT that the report lists. Relatives may match too."""
    return [name for name in report["arithmetic"] if name in ("nnapi", *BACK_ENDS)]


def faulty(report):
    return [fault["operation"] for fault in report["faults"]]
