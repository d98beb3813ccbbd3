import json

import triton_python_backend_utils as triton
from functions import load


class TritonPythonModel:
    def initialize(self, arguments):
        config = json.loads(arguments["model_config"])
        self.inputs = [x["name"] for x in config["input"]]
        self.output = config["output"][0]["name"]
        self.function = load(config["parameters"]["file"]["string_value"])

    def execute(self, requests):
        return [self.answer(request) for request in requests]

    def answer(self, request):
        arrays = [triton.get_input_tensor_by_name(request, x).as_numpy() for x in self.inputs]
        return triton.InferenceResponse([triton.Tensor(self.output, self.function(*arrays))])
