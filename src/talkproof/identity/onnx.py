"""The default matchers: SFace and WeSpeaker, or any ONNX model with the signature of either."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import ClassVar

import numpy as np

from talkproof.audio.features import compute_fbank
from talkproof.exceptions import SetupError
from talkproof.identity.matcher import Sample, l2_normalize
from talkproof.models.runtime import OnnxModel
from talkproof.types import FloatArray

_MAX_CHUNK_HOPS = 2000  # the model's memory grows with the input length


class OnnxMatcher(ABC):
    """Scores the cosine similarity of mean embeddings."""

    modality: ClassVar[str]
    input_shape: ClassVar[tuple[int, ...]]
    threshold: float
    spread: float

    def __init__(self, path: Path) -> None:
        try:
            model_content = path.read_bytes()
            self._model = OnnxModel(model_content)
            self._model(np.zeros(self.input_shape, np.float32))
        except Exception as error:  # ONNX Runtime's errors share no narrower base class
            raise SetupError(
                f"{path} is not a {self.modality} model with ONNX input {self.input_shape}: {error}"
            ) from error
        self.name = self.format_name(hashlib.sha256(model_content).hexdigest())

    @classmethod
    def format_name(cls, sha256: str) -> str:
        return f"onnx-{cls.modality}-{sha256[:16]}"

    @abstractmethod
    def describe(self, sample: Sample) -> FloatArray: ...

    @abstractmethod
    def extract_embedding(self, features: FloatArray) -> FloatArray: ...

    def enroll(self, descriptions: Sequence[FloatArray]) -> FloatArray:
        return l2_normalize(np.mean(list(map(self.extract_embedding, descriptions)), axis=0))

    def compare(self, templates: FloatArray, description: FloatArray) -> FloatArray:
        return np.asarray(templates @ self.extract_embedding(description))


class OnnxFaceMatcher(OnnxMatcher):
    modality, input_shape = "face", (1, 3, 112, 112)
    # SFace's authors give 0.363 for single photos, and averaging raises impostor scores.
    threshold = 0.407
    spread = 128**-0.5  # of the cosine between random vectors in SFace's 128 dimensions

    def describe(self, sample: Sample) -> FloatArray:
        images = sample.portraits.transpose(0, 3, 1, 2).astype(np.float32, order="C")
        return l2_normalize(np.array([self._model(image[None]).ravel() for image in images]))

    def extract_embedding(self, features: FloatArray) -> FloatArray:
        return l2_normalize(features.mean(axis=0))


class OnnxVoiceMatcher(OnnxMatcher):
    modality, input_shape = "voice", (1, 100, 80)
    threshold = 0.35  # under 1% false matches in a field study; see docs/verification.md
    spread = 0.1
    min_segment_duration_s = 3.0  # its authors recommend the large-margin model above 3 s

    def describe(self, sample: Sample) -> FloatArray:
        return compute_fbank(sample.sound)

    def extract_embedding(self, features: FloatArray) -> FloatArray:
        chunks = np.array_split(features, -(-len(features) // _MAX_CHUNK_HOPS))
        embeddings = [self._model((chunk - chunk.mean(axis=0))[None]).ravel() for chunk in chunks]
        return l2_normalize(l2_normalize(np.array(embeddings)).mean(axis=0))
