from functions import load
from mlserver import MLModel
from mlserver.codecs import NumpyCodec
from mlserver.types import InferenceResponse


class Model(MLModel):
    async def load(self):
        self.function = load(self.settings.parameters.extra["file"])
        return True

    async def predict(self, request):
        y = self.function(NumpyCodec.decode_input(request.inputs[0]))
        return InferenceResponse(model_name=self.name, outputs=[NumpyCodec.encode_output("y", y)])
