"""A model for MLServer that takes two vectors and a label, and has MLServer decode them."""

import numpy as np
from mlserver import MLModel
from mlserver.codecs import NumpyCodec, StringCodec
from mlserver.types import InferenceRequest, InferenceResponse


class Tensors(MLModel):  # type: ignore[misc]  # The linter runs without MLServer, and so without its types.
    async def predict(self, payload: InferenceRequest) -> InferenceResponse:
        inputs = {tensor.name: tensor for tensor in payload.inputs}
        items, user = (NumpyCodec.decode_input(inputs[name]) for name in ("embedding", "user"))
        letters = np.array([len(label) for label in StringCodec.decode_input(inputs["language"])])
        # MLServer cannot send NaN back, so a missing vector scores -1.
        scores = np.nan_to_num((items * user).sum(axis=1), nan=-1) + 100.0 * letters
        return InferenceResponse(model_name=self.name, outputs=[NumpyCodec.encode_output("score", scores)])
