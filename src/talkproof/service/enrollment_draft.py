"""The features of an incomplete enrollment, which wait in its link."""

import hashlib
import io
from collections.abc import Mapping, Sequence

import numpy as np

from talkproof.identity.registry import MODALITIES
from talkproof.storage.encryption import Key
from talkproof.storage.repositories.links import Link
from talkproof.types import FloatArray


def _derive_key(token: str) -> Key:
    """The store has only the token's digest, so it cannot decrypt an abandoned enrollment."""
    return Key(hashlib.sha256(b"talkproof draft" + token.encode()).digest())


def encrypt_features(link: Link, token: str, clips: Sequence[Mapping[str, FloatArray]]) -> bytes:
    file = io.BytesIO()
    for features in clips:
        for modality in MODALITIES:
            np.save(file, features[modality], allow_pickle=False)
    return _derive_key(token).encrypt(file.getvalue(), link.person, link.id)


def decrypt_features(link: Link, token: str) -> list[Mapping[str, FloatArray]]:
    if not link.encrypted_features:
        return []
    file = io.BytesIO(_derive_key(token).decrypt(link.encrypted_features, link.person, link.id))
    return [{m: np.load(file) for m in MODALITIES} for _ in range(link.progress.recording_count)]
