"""locust -f deploy/load/locustfile.py --host http://127.0.0.1:8000 --headless -u 16 -t 30s

Small and large ABS calls, with every answer checked. It needs nothing but Locust.
"""

import base64
import json
import os
import struct

from locust import FastHttpUser, task

KEY = os.environ.get("OPSERVE_API_KEY")
HEADERS = {"Content-Type": "application/json"} | ({"Authorization": f"Bearer {KEY}"} if KEY else {})


def operand(values):
    data = base64.b64encode(struct.pack(f"<{len(values)}f", *values)).decode()
    return {"type": "TENSOR_FLOAT32", "shape": [len(values)], "data": data}


def call(size):
    """A body, and the outputs that it must get."""
    body = json.dumps({"inputs": [operand(range(0, -size, -1))]})
    return body.encode(), [operand(range(size))]


SMALL, LARGE = call(16), call(2**18)


class Caller(FastHttpUser):
    @task(9)
    def small(self):
        self.check("ABS, 16 elements", *SMALL)

    @task(1)
    def large(self):
        self.check("ABS, 1 MiB", *LARGE)

    def check(self, name, body, expected):
        options = {"name": name, "headers": HEADERS, "catch_response": True}
        with self.client.post("/v1/ops/ABS", data=body, **options) as response:
            if response.status_code != 200:
                response.failure(f"status {response.status_code}")
            elif json.loads(response.content)["outputs"] != expected:
                response.failure("wrong answer")
