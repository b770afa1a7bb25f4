"""Video edits that make earlier recordings answer a prompt: splices and frozen frames."""

from collections.abc import Sequence

import cv2
import numpy as np

from talkproof.attacks.audio import fit_length, splice_audio
from talkproof.attacks.generation import CameraSimulator
from talkproof.attacks.photos import decode_images
from talkproof.media.recording import Source, decode_audio
from talkproof.media.timeline import FPS, SAMPLES_PER_FRAME
from talkproof.types import FloatArray, ImageArray

_MARGIN_S = 0.4  # before the first segment and after the last


def splice_clips(segments: Sequence[tuple[Source, float, float]], fade_frames: int = 0) -> bytes:
    """Concatenate (clip, start_s, end_s) segments of 25 fps clips, as an MP4 file.

    Consecutive segments overlap in a cross-fade of `fade_frames`, in both audio and video.
    """
    images: list[ImageArray] = []
    audio = np.zeros(0, np.float32)
    for index, (clip, start_s, end_s) in enumerate(segments):
        clip_images = [image for _, image in decode_images(clip)]
        is_last, overlap = index == len(segments) - 1, fade_frames * (index > 0)
        start = max(0, round((start_s - _MARGIN_S * (index == 0)) * FPS) - overlap // 2)
        stop = round((end_s + _MARGIN_S * is_last) * FPS) + (fade_frames + 1) // 2 * (not is_last)
        clip_images = clip_images[start : min(len(clip_images) - 1, stop)]
        span_s = start / FPS, (start + len(clip_images)) / FPS
        clip_audio = splice_audio([(decode_audio(clip), *span_s)])
        clip_audio = fit_length(clip_audio, len(clip_images) * SAMPLES_PER_FRAME)
        for offset, image in enumerate(clip_images[:overlap]):
            weight, row = (offset + 1) / (overlap + 1), offset - overlap
            resized = cv2.resize(image, images[row].shape[1::-1])
            images[row] = cv2.addWeighted(images[row], 1 - weight, resized, weight, 0)
        images += clip_images[overlap:]
        audio = _cross_fade(audio, clip_audio, overlap * SAMPLES_PER_FRAME)
    frames = ((index / FPS, image) for index, image in enumerate(images))
    return CameraSimulator().record_video(frames, audio)


def freeze_video(clip: Source, start_s: float, end_s: float, camera: CameraSimulator) -> bytes:
    """Repeat one frame of `clip` from `start_s` to `end_s` under its own audio, as an MP4 file."""
    frames = list(decode_images(clip))
    frozen = min(frames, key=lambda frame: abs(frame[0] - start_s))[1]
    edited = ((t, frozen if start_s <= t < end_s else image) for t, image in frames)
    return camera.record_video(edited, decode_audio(clip))


def _cross_fade(first: FloatArray, second: FloatArray, overlap: int) -> FloatArray:
    ramp, start = np.linspace(0, 1, overlap, dtype=np.float32), len(first) - overlap
    mixed = first[start:] * (1 - ramp) + second[:overlap] * ramp
    return np.concatenate([first[:start], mixed, second[overlap:]])
