"""Tracks the lips with the appearance model instead of the face mesh.

The mesh still locates the mouth: its crop replaces the paper's coarse localization.
"""

import weakref
from dataclasses import replace
from functools import cache

import numpy as np

from talkproof.attacks.lips import LIP_POINTS
from talkproof.baselines import appearance
from talkproof.baselines.appearance import BOTTOM, LEFT, RIGHT, TOP, AamFitter, ComplexArray
from talkproof.face import landmarks
from talkproof.face.mesh import MOUTH_PX, MOUTH_SIDE
from talkproof.face.track import FaceTrack
from talkproof.models.runtime import read_bundled_file
from talkproof.types import FloatArray

_PIXEL_SIZE = MOUTH_SIDE / MOUTH_PX  # of a mouth crop, in head sizes
_CROP_CENTER = (MOUTH_PX - 1) / 2 * (1 + 1j)
_last_fit: tuple[weakref.ref[FaceTrack], ComplexArray] | None = None


@cache
def load_fitter() -> AamFitter:
    return AamFitter.from_bytes(read_bundled_file("appearance.npz"))


def fit_lips(track: FaceTrack) -> ComplexArray:
    """Return the appearance model's (frames, 18) lip points, in mouth crop pixels."""
    global _last_fit  # an evaluation scores the same track once for each dub
    if (fit := _last_fit) is None or fit[0]() is not track:
        fit = _last_fit = weakref.ref(track), load_fitter().fit_shapes(track.mouths)[0]
    return fit[1].copy()


def get_mesh_lips(track: FaceTrack) -> ComplexArray:
    """Return the face mesh's (frames, 18) lip points, in mouth crop pixels."""
    scale, center = _compute_crop_poses(track)
    lips = track.points[:][:, LIP_POINTS, :2] @ np.array([1, 1j])
    return np.asarray((lips - center) / scale + _CROP_CENTER)


def compute_contour_geometry(lips: ComplexArray) -> FloatArray:
    """Return the outer contour's (frames, 3) image-plane width, height and area, in head sizes."""
    outer = _PIXEL_SIZE * (lips[:, : appearance.OUTER_POINT_COUNT] - _CROP_CENTER)
    width, height = (outer[:, RIGHT] - outer[:, LEFT]).real, (outer[:, BOTTOM] - outer[:, TOP]).imag
    area = (outer.conj() * np.roll(outer, -1, axis=1)).imag.sum(axis=1) / 2
    return np.column_stack([width, height, area])


def extract_aam_geometry(track: FaceTrack) -> FloatArray:
    return compute_contour_geometry(fit_lips(track))


def retrack_lips(track: FaceTrack) -> FaceTrack:
    """Return `track` with the x and y of its 18 lip points from the appearance model."""
    scale, center = _compute_crop_poses(track)
    lips, points = scale * (fit_lips(track) - _CROP_CENTER) + center, np.array(track.points)
    points[:, LIP_POINTS, 0], points[:, LIP_POINTS, 1] = lips.real, lips.imag
    return replace(track, points=points)


def _compute_crop_poses(track: FaceTrack) -> tuple[ComplexArray, ComplexArray]:
    """Return each mouth crop's complex scale and center in the frame, both (frames, 1)."""
    points = track.points[:]
    rolls = np.array(list(map(landmarks.compute_roll, points)))
    scale = _PIXEL_SIZE * landmarks.compute_head_size(points) * np.exp(1j * rolls)
    center = points[:, landmarks.OUTER_LIPS, :2].mean(axis=1) @ np.array([1, 1j])
    return scale[:, None], center[:, None]
