"""KServe's own clients against the model `absolute`. Takes a URL and a gRPC address."""

import asyncio
import sys

import grpc
import httpx
import numpy as np
from kserve import InferenceGRPCClient, InferenceRESTClient, InferInput, InferRequest, RESTConfig

X = np.linspace(-4, 4, 1001, dtype=np.float32)


def request(is_binary, name="x"):
    tensor = InferInput(name, list(X.shape), "FP32")
    tensor.set_data_from_numpy(X, binary_data=is_binary)
    return InferRequest("absolute", [tensor], parameters={"binary_data_output": is_binary})


async def check(protocol, client, where, infer, refusal):
    assert await client.is_server_live(*where) and await client.is_server_ready(*where)
    assert await client.is_model_ready(*where, "absolute")
    for is_binary in False, True:
        response = await infer(request(is_binary))
        np.testing.assert_array_equal(response.outputs[0].as_numpy(), np.abs(X), strict=True)
    try:
        await infer(request(True, "misspelt"))
    except refusal as error:
        assert "misspelt" in str(error), f"the server's message is not shown: {error}"
    else:
        raise AssertionError("a wrong input name was accepted")
    print(f"ok  KServe's client, {protocol}: health, typed and binary tensors, an error's message")


async def main(url, address):
    async with InferenceRESTClient(RESTConfig(protocol="v2")) as client:

        def infer(call):
            return client.infer(url, call, model_name="absolute")

        await check("REST", client, [url], infer, httpx.HTTPStatusError)
    async with InferenceGRPCClient(address) as client:
        await check("gRPC", client, [], client.infer, grpc.RpcError)


asyncio.run(main(*sys.argv[1:]))
