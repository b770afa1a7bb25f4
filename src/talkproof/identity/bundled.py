"""Loads the matchers whose models are in the package."""

import hashlib
import io
from collections.abc import Callable
from functools import cache

import numpy as np

from talkproof.identity.gmm_ubm import GmmUbmMatcher
from talkproof.identity.matcher import Matcher
from talkproof.identity.speaker_embedding import SpeakerEmbeddingMatcher
from talkproof.identity.texture import TextureMatcher
from talkproof.models.runtime import OnnxModel, read_bundled_file

BUNDLED_TYPES = (TextureMatcher, SpeakerEmbeddingMatcher, GmmUbmMatcher)
_MODELS: dict[str, dict[str, Callable[..., Matcher]]] = {
    "face": {"face": TextureMatcher, "face_v1": TextureMatcher},
    "voice": {
        "voice": SpeakerEmbeddingMatcher,
        "voice_v1": GmmUbmMatcher,
        "voice_gmm_ubm": GmmUbmMatcher,
    },
}
"""By modality and file stem. Stored templates need their model, so none may be removed."""


@cache
def load_bundled_matcher(modality: str, stem: str) -> Matcher:
    arrays = dict(np.load(io.BytesIO(read_bundled_file(f"{stem}.npz")), allow_pickle=False))
    fields = {key: v.astype(np.float32) if v.ndim else v.item() for key, v in arrays.items()}
    # The name excludes the scalars, since a new threshold leaves templates compatible.
    digest = hashlib.sha256(b"".join(arrays[k].tobytes() for k in sorted(arrays) if arrays[k].ndim))
    matcher_type = _MODELS[modality][stem]
    if matcher_type is SpeakerEmbeddingMatcher:
        model_content = read_bundled_file(f"{stem}.onnx")
        digest.update(model_content)
        fields["network"] = OnnxModel(model_content)
    return matcher_type(name=f"builtin-{modality}-{digest.hexdigest()[:8]}", **fields)


def find_bundled_matcher(modality: str, name: str) -> Matcher | None:
    """Return the current or earlier bundled matcher named `name`, if there is one."""
    matchers = (load_bundled_matcher(modality, stem) for stem in _MODELS[modality])
    return next((matcher for matcher in matchers if matcher.name == name), None)
