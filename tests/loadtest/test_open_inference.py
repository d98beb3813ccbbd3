"""Answers of the Open Inference Protocol are judged by their tensors, whoever encoded them."""

import json

import numpy as np
import pytest
from tritonclient.grpc.service_pb2 import ModelInferResponse

from core_ops import tensor
from service.client import codec
from service.loadtest.open_inference import HttpModel
from service.loadtest.probes import Probe
from service.loadtest.rpc import RpcModel

Y = np.int32([[1, 2, 3]])
OUTPUT = {"name": "y", "datatype": "INT32", "shape": [1, 3]}


def over_http(data):
    output = OUTPUT | {"parameters": {"binary_data_size": len(data)}}
    head = json.dumps({"outputs": [output]}).encode()
    return head + data, {"inference-header-content-length": str(len(head))}


def over_grpc(data):
    return ModelInferResponse(outputs=[OUTPUT], raw_output_contents=[data]).SerializeToString(), {}


@pytest.mark.parametrize(("model", "answer"), [(HttpModel, over_http), (RpcModel, over_grpc)])
def test_only_the_right_tensor_passes(model, answer):
    probe = Probe(codec.post("/"), {"y": tensor(Y)}, read=model.read)
    assert probe.is_answered_by(*answer(Y.tobytes()))
    for wrong in answer((Y + 1).tobytes()), answer(Y.tobytes()[:8]), (b"\xff", {}), (b"", {}):
        assert not probe.is_answered_by(*wrong)
