"""The demo's inputs: replay attacks generated from one bona fide clip, and that clip's halves."""

from pathlib import Path

import numpy as np

from talkproof.attacks import generation
from talkproof.attacks.photos import Photo, decode_images
from talkproof.audio.vad import Speech, detect_speech
from talkproof.media.recording import decode_audio
from talkproof.media.timeline import FPS, SAMPLE_RATE
from talkproof.types import FloatArray

_MIN_HALF_DURATION_S = 2.5
_SEGMENT_DURATION_S = 0.4


def create_replay_attacks(clip: Path) -> dict[str, bytes]:
    """Return MP4 files by display name. `clip` must contain a face and speech."""
    speech = detect_speech(decode_audio(clip))
    photo, camera = Photo.from_clip(clip, speech.span_s[0]), generation.CameraSimulator(True, 2)
    return {
        "photo with the voice": generation.create_photo_attack(photo, speech.samples, camera),
        "mismatched sound": generation.replace_audio(clip, _reverse_segments(speech)),
        "sound 600 ms late": generation.create_delay_attack(clip, 0.6),
    }


def split_clip(clip: Path) -> tuple[bytes, bytes] | None:
    """Split `clip` at its median speech frame, or return None if it has under 5 s of speech."""
    speech = detect_speech(decode_audio(clip))
    indices = np.flatnonzero(speech.active)
    if len(indices) < 2 * _MIN_HALF_DURATION_S * FPS:
        return None
    cut_s, encode = indices[len(indices) // 2] / FPS, generation.CameraSimulator().record_video
    first, second = np.split(speech.samples, [round(cut_s * SAMPLE_RATE)])
    return (
        encode(((t, image) for t, image in decode_images(clip) if t < cut_s), first),
        encode(((t - cut_s, image) for t, image in decode_images(clip) if t >= cut_s), second),
    )


def _reverse_segments(speech: Speech) -> FloatArray:
    """Return the audio with the segments of its speech span in reverse order."""
    boundaries = [round(time_s * SAMPLE_RATE) for time_s in speech.span_s]
    before, span, after = np.split(speech.samples, boundaries)
    # With an even count, no segment keeps its position.
    count = 2 * max(2, round(len(span) / SAMPLE_RATE / _SEGMENT_DURATION_S / 2))
    return np.concatenate([before, *np.array_split(span, count)[::-1], after])
