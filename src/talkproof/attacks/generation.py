"""Generates attack presentations, each as the bytes of an MP4 file that is tagged as synthetic."""

import io
from dataclasses import dataclass, replace

import numpy as np

from talkproof.attacks import lips, photos
from talkproof.attacks.audio import delay_audio, dub_speech, fit_length
from talkproof.attacks.photos import Photo, TimedImages, decode_images
from talkproof.audio.vad import Speech, detect_speech
from talkproof.exceptions import AcquisitionError, Reason
from talkproof.face.landmarks import compute_lip_opening
from talkproof.face.track import FaceTrack
from talkproof.media.encoder import write_mp4
from talkproof.media.recording import Source, decode_audio, open_recording
from talkproof.media.timeline import count_frames
from talkproof.pad.base import Presentation
from talkproof.types import FloatArray

SYNTHETIC_TAG = "Synthetic: forged by talkproof to test a liveness check. Not a real recording."


@dataclass(frozen=True)
class CameraSimulator:
    """Encodes frames with optional camera shake and sensor noise, in 8-bit levels."""

    hand_held: bool = False
    noise: float = 0
    seed: int = 0

    def record_video(self, frames: TimedImages, audio: FloatArray) -> bytes:
        if self.hand_held:
            frames = photos.add_camera_shake(frames, self.seed)
        if self.noise:
            frames = photos.add_sensor_noise(frames, self.seed, self.noise)
        write_mp4(file := io.BytesIO(), frames, audio, comment=SYNTHETIC_TAG)
        return file.getvalue()


def replace_audio(clip: Source, audio: FloatArray) -> bytes:
    return CameraSimulator().record_video(decode_images(clip), audio)


def create_dub_attack(clip: Source, audio: FloatArray) -> bytes:
    """Dub `clip` with `audio`. Raises AcquisitionError if either has no speech."""
    voice = _require_speech(audio, "The voice has no speech. Use one that has.")
    target = _require_speech(decode_audio(clip), "The clip has no speech. Use one that has.")
    return replace_audio(clip, dub_speech(voice, target))


def create_delay_attack(clip: Source, delay_s: float) -> bytes:
    """Delay the audio of `clip`. Raises AcquisitionError if no speech remains."""
    audio = decode_audio(clip)
    delayed = fit_length(delay_audio(audio, delay_s), len(audio))
    _require_speech(delayed, f"No speech is left at a {delay_s} s shift. Use a smaller delay.")
    return replace_audio(clip, delayed)


def create_photo_attack(photo: Photo, audio: FloatArray, camera: CameraSimulator) -> bytes:
    return camera.record_video(photos.repeat_photo(photo, count_frames(audio)), audio)


def create_cloned_lips_attack(photo: Photo, driver: Presentation, camera: CameraSimulator) -> bytes:
    """Animate the lips of `photo`. `driver` must be preprocessed with `dense_landmarks`."""
    return camera.record_video(lips.clone_lips(photo, _select_speaker(driver)), driver.audio)


def create_cut_out_attack(
    photo: Photo, clip: Source, driver: Presentation, camera: CameraSimulator
) -> bytes:
    """Show the mouth of `clip` in `photo`. `driver` is `clip`, with `dense_landmarks`."""
    with open_recording(clip) as recording:
        frame = next(recording.decode_frames())
    track = _select_speaker(driver)
    scale = np.float32(min(1, photos.MAX_SIDE_PX / max(frame.width, frame.height)))
    track = replace(track, points=track.points[:] * scale)
    return camera.record_video(lips.cut_out_mouth(photo, track, decode_images(clip)), driver.audio)


def _require_speech(audio: FloatArray, message: str) -> Speech:
    if not (speech := detect_speech(audio)).active.any():
        raise AcquisitionError(Reason.NO_SPEECH, message)
    return speech


def _select_speaker(driver: Presentation) -> FaceTrack:
    """Return the track whose lip opening has the largest total variation."""
    if not driver.tracks:
        raise AcquisitionError(Reason.NO_FACE, "The driving clip shows no face. Use one that does.")
    return max(driver.tracks, key=lambda t: np.abs(np.diff(compute_lip_opening(t.points[:]))).sum())
