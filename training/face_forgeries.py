"""Imitate the artifacts of lip-sync networks on bona fide gray frames."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from talkproof.face import landmarks
from talkproof.face.landmarks import EYES, INNER_LIPS, JAW, NOSE, OUTER_LIPS
from talkproof.types import FloatArray

_ANCHORS = EYES[::2] + NOSE
_WARP_FLAGS = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP


@dataclass(frozen=True)
class FaceVideo:
    images: FloatArray
    """(frames, size, size) float32 gray levels."""
    points: FloatArray
    """(frames, points, 3) landmarks in the pixels of `images`."""

    @cached_property
    def head_px(self) -> float:
        return float(landmarks.compute_head_size(self.points[0]))


def blur_image(image: FloatArray, sigma_px: float) -> FloatArray:
    """Approximate a Gaussian blur, in a time that is independent of a large `sigma_px`."""
    if sigma_px < 2:
        return cv2.GaussianBlur(image, (0, 0), sigma_px)
    size = (2 * round(1.2 * sigma_px) + 1,) * 2
    return cv2.blur(cv2.blur(image, size), size)


def create_hull_mask(points: FloatArray, size: int, feather_px: float) -> FloatArray:
    mask = np.zeros((size, size), np.float32)
    cv2.fillConvexPoly(mask, cv2.convexHull(np.rint(points[:, :2]).astype(np.int32)), 1)
    return blur_image(mask, feather_px)


def redraw_mouth(video: FaceVideo, donor: FaceVideo, rng: np.random.Generator) -> FloatArray:
    """Blend a degraded lower face into `video`. `donor` is another part of the same clip."""
    size = video.images.shape[1]
    generate = [_copy_frames, _copy_frames, _replay_donor, _retrieve_frames, _project_frames]
    index = rng.integers(len(generate))
    images = generate[index](video, donor, rng)
    # The first two generators change nothing, so they need at least one degradation.
    count = rng.integers(1, 4) if index < 2 else rng.integers(3)
    for degradation_index in rng.choice(len(_DEGRADATIONS), count, replace=False):
        images = _DEGRADATIONS[degradation_index](images, video, rng)
    shape, margin = rng.integers(3), rng.uniform(1.3, 2)
    feather_px = video.head_px * rng.uniform(0.015, 0.1)
    output = []
    for image, original, points in zip(images, video.images, video.points[..., :2], strict=True):
        center = points[OUTER_LIPS].mean(axis=0)
        outline = points[[*JAW[1:-1], NOSE[2]]]
        if shape == 0:
            outline = center + (points[OUTER_LIPS] - center) * [margin, 1.5 * margin]
        elif shape == 1:
            (left, top), (right, bottom) = outline.min(axis=0), outline.max(axis=0)
            outline = np.array([[left, top], [right, top], [right, bottom], [left, bottom]])
        output.append(original + create_hull_mask(outline, size, feather_px) * (image - original))
    return np.array(output)


def _align_image(image: FloatArray, points: FloatArray, target_points: FloatArray) -> FloatArray:
    """Apply the similarity transform that maps the rigid `points` onto `target_points`."""
    source, target = (p[_ANCHORS, :2] @ [1, 1j] for p in (points, target_points))
    centered = target - target.mean()
    scale = np.vdot(centered, source - source.mean()) / np.vdot(centered, centered)
    shift = source.mean() - scale * target.mean()
    matrix = np.array([[scale.real, -scale.imag, shift.real], [scale.imag, scale.real, shift.imag]])
    return cv2.warpAffine(image, matrix, image.shape, None, _WARP_FLAGS, cv2.BORDER_REFLECT)


def _align_frames(video: FaceVideo, target_points: FloatArray) -> FloatArray:
    targets = np.broadcast_to(target_points, video.points.shape)
    return np.array(list(map(_align_image, video.images, video.points, targets)))


def _copy_frames(video: FaceVideo, donor: FaceVideo, rng: np.random.Generator) -> FloatArray:
    return video.images


def _replay_donor(video: FaceVideo, donor: FaceVideo, rng: np.random.Generator) -> FloatArray:
    """Return other speech, which follows the head as a flat patch."""
    images = _align_frames(donor, video.points)
    return images + blur_image((video.images - images).mean(axis=0), 0.25 * video.head_px)


def _retrieve_frames(video: FaceVideo, donor: FaceVideo, rng: np.random.Generator) -> FloatArray:
    """Take each frame's detail from the donor frame with the nearest lip shape."""
    shapes, donor_shapes = (landmarks.compute_lip_geometry(v.points) for v in (video, donor))
    distances = np.linalg.norm(shapes[:, None] - donor_shapes, axis=-1)
    rows = (distances * rng.lognormal(0, 0.3, distances.shape)).argmin(axis=1)
    images = _align_frames(FaceVideo(donor.images[rows], donor.points[rows]), video.points)
    images, sigma_px = images - video.images, video.head_px * rng.uniform(0.02, 0.1)
    detail = np.array([image - blur_image(image, sigma_px) for image in images])
    return video.images + np.float32(rng.uniform(0.5, 1)) * detail


def _project_frames(video: FaceVideo, donor: FaceVideo, rng: np.random.Generator) -> FloatArray:
    """Rebuild the aligned frames from a few principal components of the mouth region."""
    pose, size = video.points.mean(axis=0), video.images.shape[1]
    aligned = np.concatenate([_align_frames(video, pose), _align_frames(donor, pose)])
    mean = aligned.mean(axis=0)
    mouths = (aligned - mean)[:, create_hull_mask(pose[OUTER_LIPS], size, 3) > 0.05]
    basis = np.linalg.eigh(mouths @ mouths.T)[1][:, -rng.integers(2, 7) :]
    images = mean + np.tensordot(basis[: len(video.images)] @ basis.T, aligned - mean, 1)
    return _align_frames(FaceVideo(images, np.broadcast_to(pose, video.points.shape)), video.points)


def _reduce_resolution(
    images: FloatArray, video: FaceVideo, rng: np.random.Generator
) -> FloatArray:
    scale = min(0.7, rng.uniform(18, 48) / video.head_px)
    small = (cv2.resize(i, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA) for i in images)
    method = [cv2.INTER_LINEAR, cv2.INTER_CUBIC][rng.integers(2)]
    return np.array([cv2.resize(i, images.shape[1:], interpolation=method) for i in small])


def _sample_field(size: int, knot_count: int, rng: np.random.Generator) -> FloatArray:
    knots = rng.standard_normal((knot_count, knot_count), np.float32)
    return cv2.resize(knots, (size, size), interpolation=cv2.INTER_CUBIC)


def _jitter_frames(images: FloatArray, video: FaceVideo, rng: np.random.Generator) -> FloatArray:
    """Warp each frame by its own smooth random field."""
    size, knot_count = images.shape[1], rng.choice([3, 8, 16, 28])
    std_px = np.float32(video.head_px * rng.uniform(0.004, 0.012))
    axes = np.meshgrid(*[np.arange(size, dtype=np.float32)] * 2)
    output = []
    for image in images:
        x, y = (axis + std_px * _sample_field(size, knot_count, rng) for axis in axes)
        output.append(cv2.remap(image, x, y, cv2.INTER_CUBIC, None, cv2.BORDER_REFLECT))
    return np.array(output)


def _add_flicker(images: FloatArray, video: FaceVideo, rng: np.random.Generator) -> FloatArray:
    """Vary the brightness of each frame, most of all between the lips."""
    size, knot_count, std = images.shape[1], rng.choice([8, 20, 40]), rng.uniform(0.05, 0.16)
    output = []
    for image, points in zip(images, video.points, strict=True):
        weight = 0.12 + create_hull_mask(points[INNER_LIPS], size, 0.04 * video.head_px)
        output.append(image * (1 + std * weight * _sample_field(size, knot_count, rng)))
    return np.array(output)


def _blend_neighbors(images: FloatArray, video: FaceVideo, rng: np.random.Generator) -> FloatArray:
    """Mix each frame with its neighbors, after compensating the head's motion."""
    output, weight = [], rng.uniform(0.35, 0.7)
    for index, (image, points) in enumerate(zip(images, video.points, strict=True)):
        other = np.clip(index + rng.choice([-2, -1, 1, 2]), 0, len(images) - 1)
        output.append(
            image + weight * (_align_image(images[other], video.points[other], points) - image)
        )
    return np.array(output)


_DEGRADATIONS: list[Callable[[FloatArray, FaceVideo, np.random.Generator], FloatArray]] = [
    _reduce_resolution,
    _jitter_frames,
    _add_flicker,
    _blend_neighbors,
]
