"""Animate photos by several methods, so that the motion cue cannot overfit to one's artifacts."""

from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np

from talkproof.attacks.lips import LIP_POINTS, clone_lips, cut_out_mouth, transfer_expressions
from talkproof.attacks.photos import Photo, TimedImages, repeat_photo
from talkproof.attacks.warp import triangulate_points, warp_triangles
from talkproof.face import landmarks
from talkproof.face.landmarks import CHEEKS, EYES, INNER_LIPS, JAW, OUTER_LIPS
from talkproof.face.track import FaceTrack
from talkproof.media.timeline import FPS
from talkproof.types import FloatArray, ImageArray
from training.degrade import FrameList


@dataclass(frozen=True)
class ForgeryInput:
    photo: Photo
    driving_track: FaceTrack
    driving_frames: FrameList
    rng: np.random.Generator

    @property
    def head_size(self) -> float:
        return float(landmarks.compute_head_size(self.photo.points))


def _generate_poses(inputs: ForgeryInput) -> FloatArray:
    """Return (frames, points, 2) landmarks with lip motion and random jaw, head and eye motion."""
    rng, rest_pose = inputs.rng, inputs.photo.points[:, :2]
    gains = np.full(len(rest_pose), rng.choice([0, 0, 1]), float)
    gains[JAW[2:-2] + CHEEKS] = rng.choice([0, rng.uniform(0.5, 1.2), 1])
    gains[OUTER_LIPS + INNER_LIPS] = rng.uniform(0.8, 1.3)
    shifts = (transfer_expressions(inputs.photo, inputs.driving_track) - rest_pose) * gains[:, None]
    time_s = np.arange(len(shifts))[:, None, None] / FPS
    if rng.random() < 0.15:
        depth = inputs.photo.points[:, 2:] - inputs.photo.points[JAW[0], 2]
        shifts += depth * 0.04 * np.sin(rng.uniform(1, 4, 2) * time_s + rng.uniform(0, 7, 2))
    if rng.random() < 0.2:
        blink = np.exp(-(((time_s - rng.uniform(0, time_s.max())) / 0.09) ** 2))
        shifts[:, EYES[1::4]] += 0.9 * blink * (rest_pose[EYES[3::4]] - rest_pose[EYES[1::4]])
    return rest_pose + shifts


def _warp_piecewise_affine(inputs: ForgeryInput, poses: FloatArray) -> TimedImages:
    image, rest_pose = inputs.photo.image, inputs.photo.points[:, :2]
    indices = [LIP_POINTS, LIP_POINTS + JAW + landmarks.NOSE, slice(None)][inputs.rng.integers(3)]
    corners = np.array([[-1, -1], [0, -1], [1, -1], [1, 0], [1, 1], [0, 1], [-1, 1], [-1, 0]])
    low, high = rest_pose[indices].min(axis=0), rest_pose[indices].max(axis=0)
    margin = inputs.head_size * np.exp(inputs.rng.uniform(np.log(0.2), np.log(1.5)))
    anchors = (low + high) / 2 + corners * ((high - low) / 2 + margin)
    open_pose = poses[np.ptp(poses[:, INNER_LIPS, 1], axis=1).argmax()]
    triangles = triangulate_points(np.vstack([open_pose[indices], anchors]))
    source_points = np.vstack([rest_pose[indices], anchors])
    for frame_index, pose in enumerate(poses):
        target_points = np.vstack([pose[indices], anchors])
        yield frame_index / FPS, warp_triangles(image, source_points, target_points, triangles)


def _warp_smooth_field(inputs: ForgeryInput, poses: FloatArray) -> TimedImages:
    image, rest_pose = inputs.photo.image, inputs.photo.points[:, :2].astype(np.float32)
    height, width = image.shape[:2]
    grid = np.dstack(np.meshgrid(np.arange(width), np.arange(height))).astype(np.float32)
    coarse_grid = cv2.resize(grid, None, fx=1 / 3, fy=1 / 3)
    radius = inputs.head_size * inputs.rng.uniform(0.03, 0.12)
    nodes = coarse_grid.reshape(-1, 2)
    for frame_index, pose in enumerate(poses.astype(np.float32)):
        squared_distances = (nodes**2).sum(1)[:, None] - 2 * nodes @ pose.T + (pose**2).sum(1)
        weights = 1 / np.square(1 + squared_distances / np.float32(radius**2))
        shift = weights @ (rest_pose - pose) / (weights.sum(axis=1, keepdims=True) + 0.02)
        source = grid + cv2.resize(shift.reshape(coarse_grid.shape), (width, height))
        warped = cv2.remap(image, source, None, cv2.INTER_LINEAR, None, cv2.BORDER_REFLECT)
        yield frame_index / FPS, warped


def _create_polygon_mask(contour: FloatArray, image: ImageArray, blur_px: float) -> FloatArray:
    mask = np.zeros(image.shape[:2], np.uint8)
    cv2.fillPoly(mask, [np.rint(16 * contour).astype(np.int32)], 255, cv2.LINE_AA, shift=4)
    return cv2.GaussianBlur(mask, (0, 0), blur_px).astype(np.float32) / 255


def _paint_mouth(inputs: ForgeryInput) -> TimedImages:
    """Warp the photo, and fill the open mouth with a dark color and sometimes with teeth."""
    rng, poses = inputs.rng, _generate_poses(inputs)
    mouth_color, blur_px = rng.uniform(5, 60) * np.array([1.4, 0.7, 0.7]), rng.uniform(0.3, 1.2)
    teeth_height, teeth_level = rng.choice([0, rng.uniform(0.02, 0.06)]), rng.uniform(140, 230)
    warp_photo = _warp_piecewise_affine if rng.random() < 0.5 else _warp_smooth_field
    for (time_s, image), pose in zip(warp_photo(inputs, poses), poses, strict=True):
        fill = np.full_like(image, mouth_color)
        if teeth_height:
            teeth_bottom = round(pose[INNER_LIPS[5], 1] + teeth_height * inputs.head_size)
            fill[: max(0, teeth_bottom)] = teeth_level
        mask = _create_polygon_mask(pose[INNER_LIPS], image, blur_px)
        yield time_s, cv2.blendLinear(fill, image, mask, 1 - mask)


def _translate_jaw(inputs: ForgeryInput) -> TimedImages:
    """Move the photo's jaw down rigidly, by the displacement of the driving lower lip."""
    image, rest_pose, head_size = inputs.photo.image, inputs.photo.points[:, :2], inputs.head_size
    poses = transfer_expressions(inputs.photo, inputs.driving_track)
    shifts = poses[:, INNER_LIPS[15], 1] - rest_pose[INNER_LIPS[15], 1]
    mouth_x, mouth_y = rest_pose[INNER_LIPS].mean(axis=0)
    y, x = np.mgrid[: image.shape[0], : image.shape[1]].astype(np.float32)
    falloff = np.exp(-(((x - mouth_x) / head_size / inputs.rng.uniform(0.3, 0.7)) ** 4))
    jaw_mask = falloff * (y > mouth_y) * np.exp(-(((y - mouth_y) / head_size) ** 4))
    for frame_index, shift in enumerate(shifts - shifts.min()):
        source_y = (y - shift * jaw_mask).astype(np.float32)
        warped = cv2.remap(image, x, source_y, cv2.INTER_LINEAR)
        warped[
            (y > mouth_y) & (source_y < mouth_y) & (np.abs(x - mouth_x) < 0.28 * head_size)
        ] //= 4
        yield frame_index / FPS, warped


def _cut_out_random_region(inputs: ForgeryInput) -> TimedImages:
    rng = inputs.rng
    radii = rng.uniform(0.33, 0.6), rng.uniform(0.2, 0.45)
    feather = rng.choice([0.005, rng.uniform(0.02, 0.08)])
    return cut_out_mouth(
        inputs.photo,
        inputs.driving_track,
        iter(inputs.driving_frames),
        radii=radii,
        feather=feather,
    )


FORGERY_GENERATORS: dict[str, Callable[[ForgeryInput], TimedImages]] = {
    "still": lambda inputs: repeat_photo(inputs.photo, len(inputs.driving_frames)),
    "cloned": lambda inputs: clone_lips(inputs.photo, inputs.driving_track),
    "triangles": lambda inputs: _warp_piecewise_affine(inputs, _generate_poses(inputs)),
    "smooth": lambda inputs: _warp_smooth_field(inputs, _generate_poses(inputs)),
    "painted": _paint_mouth,
    "puppet": _translate_jaw,
    "cut_out": _cut_out_random_region,
}
