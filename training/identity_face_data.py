"""Face descriptors of each clip, and of copies with simulated session variability."""

from dataclasses import replace

import numpy as np

from talkproof.evaluation.manifest import Clip, group_by_speaker
from talkproof.face.track import FaceTrack
from talkproof.identity.texture import compute_descriptors
from talkproof.media.timeline import FPS, SAMPLE_RATE
from talkproof.pipeline.preprocessing import preprocess_recording
from talkproof.types import FloatArray
from training.corpus import (
    Corpus,
    create_rng,
    find_longest_track,
    get_clip_id,
    require_longest_track,
)
from training.degrade import Camera, Lighting, decode_downscaled_frames
from training.identity_validation import SpeakerFeatures, Utterance

_MAX_CLIPS_PER_SPEAKER = 4
_MAX_DURATION_S = 8
_PORTRAIT_COUNT = 6


def load_face_features(corpus: Corpus) -> SpeakerFeatures:
    def describe_speaker(clips: list[Clip]) -> list[Utterance]:
        # A stride covers the speaker's whole recording session.
        selected = clips[:: -(-len(clips) // _MAX_CLIPS_PER_SPEAKER)]
        return [_describe_clip(clip, 3 if len(clips) == 1 else 1) for clip in selected]

    speakers = group_by_speaker(corpus.read_clips())
    return corpus.get_or_compute(
        "face-descriptors", lambda: {name: describe_speaker(c) for name, c in speakers.items()}
    )


def _describe_track(track: FaceTrack) -> FloatArray:
    images, points = track.portraits.images, track.portraits.points
    return np.array(list(map(compute_descriptors, images[:_PORTRAIT_COUNT], points)), np.float32)


def _describe_clip(clip: Clip, copy_count: int) -> Utterance:
    rng = create_rng("session", get_clip_id(clip))
    presentation = preprocess_recording(clip.path, for_identity=True)
    tracks = [require_longest_track(presentation, clip.path)]
    frames, face_px = decode_downscaled_frames(clip.path, tracks[0], _MAX_DURATION_S * FPS, step=4)
    frames = frames[-12:]  # the original uses its first portraits, so the expression differs too
    for seed in range(copy_count):
        lighting = Lighting(rng)
        relit = [(time_s - frames[0][0], lighting.transform_image(rgb)) for time_s, rgb in frames]
        camera = replace(Camera.create_random(rng), fps=FPS, is_mirrored=False)
        video = camera.record_video(relit, presentation.audio[: 2 * SAMPLE_RATE], face_px, seed)
        if augmented := find_longest_track(preprocess_recording(video, for_identity=True)):
            tracks.append(augmented)
    return list(map(_describe_track, tracks))
