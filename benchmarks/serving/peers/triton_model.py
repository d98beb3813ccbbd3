import json

import triton_python_backend_utils as triton
from functions import load


class TritonPythonModel:
    def initialize(self, arguments):
        config = json.loads(arguments["model_config"])
        self.output = config["output"][0]["name"]
        self.function = load(config["parameters"]["tflite"]["string_value"])

    def execute(self, requests):
        results = [self.function(request.inputs()[0].as_numpy()) for request in requests]
        return [triton.InferenceResponse([triton.Tensor(self.output, y)]) for y in results]
