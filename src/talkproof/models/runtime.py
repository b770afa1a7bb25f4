"""Inference with LiteRT and ONNX Runtime."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib import resources
from pathlib import Path

import numpy as np
import onnxruntime
from ai_edge_litert.interpreter import Interpreter

from talkproof.models.catalog import Asset
from talkproof.types import FloatArray, ImageArray

_STDERR_LOCK = threading.Lock()


class ImageModel(threading.local):
    """A LiteRT model whose input is one square RGB image. Each thread has its own interpreter."""

    def __init__(self, asset: Asset) -> None:
        model_content = asset.fetch_file().read_bytes()
        self._interpreter = Interpreter(model_content=model_content, num_threads=1)
        with _suppress_stderr():  # LiteRT logs its delegate, and has no option to disable that
            self._interpreter.allocate_tensors()
        (input_details,) = self._interpreter.get_input_details()
        self.input_size = int(input_details["shape"][1])
        self._input = self._interpreter.tensor(input_details["index"])
        self._outputs = [output["index"] for output in self._interpreter.get_output_details()]

    def __call__(self, image: ImageArray, *, low: float, high: float) -> list[FloatArray]:
        """Return the model's outputs for `image`, rescaled from [0, 255] to [low, high]."""
        np.multiply(image, np.float32((high - low) / 255), out=self._input()[0])
        if low:
            self._input()[0] += low
        self._interpreter.invoke()
        return [self._interpreter.get_tensor(index)[0] for index in self._outputs]


@contextmanager
def _suppress_stderr() -> Iterator[None]:
    with _STDERR_LOCK, Path(os.devnull).open("wb") as null_file:
        stderr = os.dup(2)
        os.dup2(null_file.fileno(), 2)
        try:
            yield
        finally:
            os.dup2(stderr, 2)
            os.close(stderr)


@cache
def load_image_model(asset: Asset) -> ImageModel:
    return ImageModel(asset)


def read_bundled_file(name: str) -> bytes:
    """Return the contents of a model file that `training/` built and the wheel contains."""
    return (resources.files("talkproof.models") / name).read_bytes()


def create_onnx_session(model_content: bytes) -> onnxruntime.InferenceSession:
    """Return a session that runs on one CPU thread."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3  # errors only
    return onnxruntime.InferenceSession(model_content, options, ["CPUExecutionProvider"])


class OnnxModel:
    """An ONNX model with one input and one output."""

    def __init__(self, model_content: bytes) -> None:
        self._session = create_onnx_session(model_content)
        self._input_name = self._session.get_inputs()[0].name

    def __call__(self, values: FloatArray) -> FloatArray:
        output: FloatArray = self._session.run(None, {self._input_name: values})[0]
        return output
