"""ABS as one would first write it in FastAPI: body models, and the standard library's base64."""

import base64

import numpy as np
from fastapi import FastAPI
from pydantic import BaseModel

app = FastAPI()


class Tensor(BaseModel):
    type: str
    shape: list[int]
    data: str


class Call(BaseModel):
    inputs: list[Tensor]


class Answer(BaseModel):
    outputs: list[Tensor]


@app.get("/v2/health/ready")
def ready():
    return {"ready": True}


@app.post("/v1/ops/ABS")
def absolute(call: Call) -> Answer:
    (x,) = call.inputs
    y = np.abs(np.frombuffer(base64.b64decode(x.data), np.float32).reshape(x.shape))
    return Answer(outputs=[Tensor(type=x.type, shape=x.shape, data=base64.b64encode(y).decode())])
