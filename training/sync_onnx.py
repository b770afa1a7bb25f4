"""Convert the synchrony encoders to ONNX, and back to continue their training."""

from pathlib import Path

import torch

from talkproof.audio.features import MEL_BANDS
from talkproof.face.mesh import MOUTH_PX
from training.layers import export_onnx
from training.onnx_import import load_weights
from training.sync_network import CroppingVideoEncoder, EncoderPair, Ensemble

MODEL_FILES = ("sync_lips.onnx", "sync_voice.onnx")


def export_ensemble(members: list[EncoderPair]) -> tuple[bytes, bytes]:
    """Return the contents of MODEL_FILES."""
    video = Ensemble([CroppingVideoEncoder(member.video) for member in members])
    audio = Ensemble([member.audio for member in members])
    return (
        export_onnx(video, "mouths", torch.rand(1, 50, MOUTH_PX, MOUTH_PX)),
        export_onnx(audio, "mel", torch.rand(2, 200, MEL_BANDS)),
    )


def load_ensemble(members: list[EncoderPair], directory: Path) -> None:
    """Copy the weights of MODEL_FILES in `directory` into newly constructed `members`."""
    ensembles = [m.video for m in members], [m.audio for m in members]
    for name, encoders in zip(MODEL_FILES, ensembles, strict=True):
        load_weights(encoders, directory / name)
