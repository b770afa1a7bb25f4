import cv2
import numpy as np
import pytest

from talkproof.pipeline.preprocessing import preprocess_recording
from tests.helpers import (
    concatenate_clips,
    decode_clip,
    encode_clip,
)


def get_track_spans(contents):
    return [(track.span.start, track.span.stop) for track in preprocess_recording(contents).tracks]


def test_both_small_faces_are_tracked(sample):
    tracks = preprocess_recording(sample).tracks
    assert all(track.box[2] < 50 for track in tracks)
    assert [track.visible.sum() for track in tracks if track.box[0] > 150] == [218]
    assert sum(track.visible.sum() for track in tracks if track.box[0] < 100) > 210


@pytest.mark.parametrize(
    "pair",
    [
        ("s1/bbaf2n.mp4", "s2/bbaf1n.mp4"),
        ("s29/bgak6n.webm", "s4/bbie5n.webm"),
        ("s2/bbbs6a.webm", "s29/bgak6n.webm"),
    ],
)
def test_cut_between_two_people_starts_a_new_track(grid, pair):
    first, second = get_track_spans(
        encode_clip(*concatenate_clips([decode_clip(grid / name) for name in pair]))
    )
    assert first[1] == pytest.approx(75, abs=1)
    assert second[0] >= first[1]


def test_face_is_reacquired_after_a_gap(grid):
    images, audio = decode_clip(grid / "s1/bbaf2n.mp4")
    images[30:40] = [np.zeros_like(images[0])] * 10
    (track,) = preprocess_recording(encode_clip(images, audio)).tracks
    assert not track.visible[30:40].any()
    assert track.visible[:29].all() and track.visible[44:].all()


@pytest.mark.parametrize(("scale", "left", "top"), [(0.6, 1500, 700), (6.5, -250, -650)])
def test_very_small_and_very_large_faces_are_detected(grid, scale, left, top):
    images, audio = decode_clip(grid / "s1/bbaf2n.mp4")
    (reference,) = preprocess_recording(encode_clip(images[:12], audio[:8000])).tracks
    transform = np.array([[scale, 0, left], [0, scale, top]], float)
    moved = [cv2.warpAffine(image, transform, (1920, 1080)) for image in images[:12]]
    (track,) = preprocess_recording(encode_clip(moved, audio[:8000])).tracks
    assert track.box[0] == pytest.approx(left + scale * reference.box[0], abs=6 * scale)
    assert track.box[2] == pytest.approx(scale * reference.box[2], rel=0.1)


def test_interpolated_crops_approximate_dense_tracking(grid):
    sparse, dense = (
        preprocess_recording(grid / "s4/bgbu2a.mp4", dense_landmarks=s).tracks[0]
        for s in (False, True)
    )
    reference = np.abs(np.diff(dense.mouths[:].astype(float), axis=0)).mean()
    assert sparse.span == dense.span
    assert 0 < np.abs(sparse.mouths[:].astype(float) - dense.mouths[:]).mean() < 0.7 * reference


@pytest.mark.parametrize("phase", range(2))
def test_other_face_between_keyframes_starts_a_new_track(grid, phase):
    (images, audio), (others, _) = (
        decode_clip(grid / n) for n in ("s1/bbaf2n.mp4", "s2/bbaf1n.mp4")
    )
    images[30 + phase : 60 : 2] = others[30 + phase : 60 : 2]
    assert len(preprocess_recording(encode_clip(images, audio)).tracks) > 1
