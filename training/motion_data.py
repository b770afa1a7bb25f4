"""Two-second examples of bona fide faces and of animated photos, under the same degradations."""

from dataclasses import dataclass
from functools import cache, partial
from itertools import chain

import cv2
import numpy as np

from talkproof.attacks.photos import Photo, TimedImages, add_camera_shake
from talkproof.audio.vad import Speech
from talkproof.evaluation.manifest import Clip
from talkproof.exceptions import AcquisitionError
from talkproof.face.landmarks import compute_head_size
from talkproof.face.track import FaceCrops, FaceTrack
from talkproof.media.frame import create_crop_transform
from talkproof.media.recording import open_recording
from talkproof.media.timeline import FPS, SAMPLES_PER_FRAME
from talkproof.pipeline.preprocessing import preprocess_recording
from talkproof.types import FloatArray, ImageArray
from training.corpus import (
    Corpus,
    create_rng,
    find_longest_track,
    is_wild,
    map_in_parallel,
    require_longest_track,
)
from training.degrade import Camera, FrameList
from training.forgeries import FORGERY_GENERATORS, ForgeryInput

BONA_FIDE = "real"
_EXCERPT_FRAMES = 2 * FPS
EXCERPT_COUNTS, FINE_TUNING_EXCERPT_COUNTS = {76: 20, 50: 10, 104: 12}, {76: 2, 104: 2}
"""Per speaker, for each head size in pixels."""
_CROP_SIDE = 2.95  # in head sizes
_NOMINAL_FACE_PX = 114
_WEIGHTED_FORGERY_KINDS = [*FORGERY_GENERATORS, "cloned", "painted", "cut_out", "cut_out"]


@dataclass(frozen=True)
class Example:
    speaker: str
    kind: str
    """BONA_FIDE or a key of FORGERY_GENERATORS."""
    is_hand_held: bool
    faces: FaceCrops


def load_examples(corpus: Corpus, excerpt_counts: dict[int, int]) -> list[Example]:
    """Return the examples of all speakers, generating those that are not cached."""
    jobs = [(s, *item) for s in sorted(corpus.assign_folds()) for item in excerpt_counts.items()]
    load = partial(_load_speaker_examples, corpus)
    return list(chain(*map_in_parallel(load, *zip(*jobs, strict=True))))


def _load_speaker_examples(corpus: Corpus, speaker: str, head_px: int, count: int) -> list[Example]:
    generate = partial(_generate_examples, corpus, speaker, head_px, count)
    return corpus.get_or_compute(f"motion/{speaker}-{head_px}-{count}", generate)


def _generate_examples(corpus: Corpus, speaker: str, head_px: int, count: int) -> list[Example]:
    cv2.setNumThreads(1)
    rng = create_rng("motion", speaker, head_px)
    folds, clips = corpus.assign_folds(), corpus.read_clips()
    speaker_clips = [clip for clip in clips if clip.speaker == speaker]
    # Driving clips come from the same fold, so that no held-out mouth leaks into training.
    fold_clips = [c for c in clips if folds[c.speaker] == folds[speaker] and c.speaker != speaker]
    driving_clips = rng.permutation(fold_clips or speaker_clips)[: min(8, count)]
    examples: list[Example] = []
    # The few GRID speakers move little, which makes them the hard case, so they are oversampled.
    for _ in range(count * (1 if is_wild(speaker_clips[0]) else 4)):
        frames = _sample_excerpt(rng.choice(speaker_clips), head_px, rng)
        examples += _record_examples(speaker, BONA_FIDE, frames, 2, rng)
        try:
            photo = Photo.from_image(frames[rng.integers(len(frames))][1])
        except AcquisitionError:
            continue
        driving_frames = _sample_excerpt(rng.choice(driving_clips), head_px, rng)
        driving_track = _track_face(driving_frames, Camera.create_ideal())
        if driving_track and len(driving_track.visible) == len(driving_frames):
            inputs = ForgeryInput(photo, driving_track, driving_frames, rng)
            for kind in rng.choice(_WEIGHTED_FORGERY_KINDS, 2, replace=False):
                frames = list(FORGERY_GENERATORS[kind](inputs))
                examples += _record_examples(speaker, str(kind), frames, 1, rng)
    _load_head_crops.cache_clear()
    return examples


@cache
def _load_head_crops(clip: Clip, head_px: int) -> tuple[list[ImageArray], FaceTrack, Speech]:
    presentation = preprocess_recording(clip.path)
    track = require_longest_track(presentation, clip.path)
    points = np.median(track.points, axis=0)
    side = _CROP_SIDE * float(compute_head_size(points))
    side_px = round(_CROP_SIDE * head_px / 2) * 2
    transform = create_crop_transform(points[:, :2].mean(axis=0), side, 0, side_px)
    with open_recording(clip.path) as recording:
        crops = [
            frame.crop_rgb(transform, side_px, side_px)
            for frame in recording.decode_frames()
            if track.span.start <= round(frame.time_s * FPS) < track.span.stop
        ]
    return crops, track, presentation.speech


def _sample_excerpt(clip: Clip, head_px: int, rng: np.random.Generator) -> FrameList:
    crops, track, speech = _load_head_crops(clip, head_px)
    center = rng.choice(np.flatnonzero(speech.active[track.span]), 3).mean()
    start = int(np.clip(center - _EXCERPT_FRAMES / 2, 0, max(0, len(crops) - _EXCERPT_FRAMES)))
    return [(i / FPS, image) for i, image in enumerate(crops[start : start + _EXCERPT_FRAMES])]


def _record_examples(
    speaker: str, kind: str, frames: FrameList, copy_count: int, rng: np.random.Generator
) -> list[Example]:
    """Return up to `copy_count` randomly degraded copies: those in which a face is tracked."""
    examples = []
    for _ in range(copy_count):
        images, is_hand_held = iter(frames), rng.random() < (0.3 if kind == BONA_FIDE else 0.65)
        if is_hand_held:
            images = add_camera_shake(images, int(rng.integers(2**31)), rng.lognormal(0, 0.7))
        if rng.random() < 0.3:
            images = _modulate_illumination(images, rng)
        camera = Camera.create_random(rng) if rng.random() < 0.7 else Camera.create_ideal()
        if track := _track_face(list(images), camera):
            examples.append(Example(speaker, kind, is_hand_held, track.faces))
    return examples


def _modulate_illumination(frames: TimedImages, rng: np.random.Generator) -> TimedImages:
    depth, rate, phase = rng.uniform(0, 0.12), rng.uniform(1, 8, (3, 3)), rng.uniform(0, 7, (3, 3))
    for time_s, image in frames:
        gain: FloatArray = (1 + depth * np.sin(rate * time_s + phase)).astype(np.float32)
        gain = cv2.resize(gain, image.shape[1::-1], interpolation=cv2.INTER_CUBIC)
        yield time_s, cv2.multiply(image, cv2.merge([gain] * 3), dtype=cv2.CV_8U)


def _track_face(frames: FrameList, camera: Camera) -> FaceTrack | None:
    silence = np.zeros(len(frames) * SAMPLES_PER_FRAME)
    video = camera.record_video(frames, silence, _NOMINAL_FACE_PX, seed=len(frames))
    return find_longest_track(preprocess_recording(video, dense_landmarks=True))
