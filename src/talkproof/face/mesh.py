"""Fits MediaPipe's face mesh to one face in one frame, and crops the face and the mouth."""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from talkproof.face import landmarks
from talkproof.face.detection import FaceBox, normalize_exposure
from talkproof.media.frame import VideoFrame, create_crop_transform, crop_image, transform_points
from talkproof.models.catalog import FACE_MESH
from talkproof.models.runtime import load_image_model
from talkproof.types import FloatArray, ImageArray

MOUTH_PX = 64
FACE_PX = 96
_MESH_PX = 192
MOUTH_SIDE = 1.3  # in head sizes
_FACE_SIDE = 2.2
_MAX_SHIFT_PX = 3
_MIN_ROTATED_LOGIT, _CONFIDENT_LOGIT = 8, 12
"""The mesh's presence logit is about 25 for an upright crop, and under 10 for an inverted one."""
_MESH_MARGIN = 1.5  # the mesh was trained on crops this much larger than the face


@dataclass(frozen=True)
class FaceDetection:
    time_s: float
    points: FloatArray
    """(points, 3) landmarks in frame pixels, with depth on the same scale."""
    box: FaceBox
    mouth: ImageArray
    face: ImageArray
    face_transform: FloatArray
    mouth_transform: FloatArray
    presence_logit: float | None
    """The mesh's confidence, or None if `points` were interpolated between two keyframes."""


def fit_mesh(frame: VideoFrame, box: FaceBox) -> FaceDetection | None:
    """Return the landmarks and crops of the face in `box`, or None if it holds no face."""
    model, transform = load_image_model(FACE_MESH), _create_mesh_transform(box)
    image = frame.crop_rgb(transform, _MESH_PX, _MESH_PX)
    mesh, presence_logit = model(normalize_exposure(image), low=0, high=1)
    if presence_logit.item() < 0:
        return None
    local = mesh.reshape(-1, 3)[landmarks.VERTICES] - np.array([0.5, 0.5, 0], np.float32)
    scale = _MESH_MARGIN * box.side / _MESH_PX
    low, high = local[:, :2].min(axis=0), local[:, :2].max(axis=0)
    center, side = (low + high) / 2, scale * float((high - low).max())
    head_size, roll = float(landmarks.compute_head_size(local)), landmarks.compute_roll(local)

    gray = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
    lip_center = local[landmarks.OUTER_LIPS, :2].mean(axis=0)
    mouth = create_crop_transform(lip_center, MOUTH_SIDE * head_size, roll, MOUTH_PX)
    face = create_crop_transform(center, _FACE_SIDE * head_size, roll, FACE_PX)
    points = np.column_stack([transform_points(transform, local[:, :2]), scale * local[:, 2]])
    return FaceDetection(
        frame.time_s,
        points.astype(np.float32),
        FaceBox(transform_points(transform, center), side, box.angle + roll),
        crop_image(gray, mouth, MOUTH_PX, MOUTH_PX),
        crop_image(gray, face, FACE_PX, FACE_PX),
        transform @ face,
        transform @ mouth,
        presence_logit.item(),
    )


def fit_mesh_any_orientation(frame: VideoFrame, box: FaceBox) -> FaceDetection | None:
    """As fit_mesh, for a detector's box. The detector confuses inverted and upright faces."""
    best = fit_mesh(frame, box)
    min_logit = max(_MIN_ROTATED_LOGIT, (best and best.presence_logit) or 0)
    for quarter_turns in (2, 1, 3) if min_logit < _CONFIDENT_LOGIT else ():
        angle = (round(box.angle / (np.pi / 2)) + quarter_turns) * np.pi / 2
        detection = fit_mesh(frame, replace(box, angle=angle))
        if detection and (logit := detection.presence_logit or 0) > min_logit:
            best, min_logit = detection, logit
    return best


def interpolate_detection(
    frame: VideoFrame, before: FaceDetection, after: FaceDetection
) -> FaceDetection:
    """Crop `frame` at the pose that is linearly interpolated between two keyframes."""
    weight = (frame.time_s - before.time_s) / (after.time_s - before.time_s)

    def interpolate(first: FloatArray, last: FloatArray) -> FloatArray:
        return first + weight * (last - first)

    face = interpolate(before.face_transform, after.face_transform)
    mouth = interpolate(before.mouth_transform, after.mouth_transform)
    # Resample twice, as fit_mesh does, or these crops would be sharper than a keyframe's.
    transform = _create_mesh_transform(before.box)
    gray, inverse = frame.crop_gray(transform, _MESH_PX), np.linalg.inv(transform)
    expected = cv2.addWeighted(before.mouth, 1 - weight, after.mouth, weight, 0)
    actual = crop_image(gray, inverse @ mouth, MOUTH_PX, MOUTH_PX)
    mouth[:2, 2] += mouth[:2, :2] @ _estimate_translation(actual, expected)
    return FaceDetection(
        frame.time_s,
        interpolate(before.points, after.points),
        before.box,
        crop_image(gray, inverse @ mouth, MOUTH_PX, MOUTH_PX),
        crop_image(gray, inverse @ face, FACE_PX, FACE_PX),
        face,
        mouth,
        presence_logit=None,
    )


def _estimate_translation(actual: ImageArray, expected: ImageArray) -> FloatArray:
    """One Lucas-Kanade step. The sync model needs the lips centered as in a keyframe."""
    actual, expected = (cv2.boxFilter(crop, cv2.CV_32F, (3, 3)) for crop in (actual, expected))
    total = actual + expected
    gradient = np.array([cv2.Sobel(total, -1, x, 1 - x, scale=1 / 16).ravel() for x in (1, 0)])
    hessian = gradient @ gradient.T + np.eye(2)
    step = np.linalg.solve(hessian, gradient @ (expected - actual).ravel())
    return np.asarray(step.clip(-_MAX_SHIFT_PX, _MAX_SHIFT_PX))


def _create_mesh_transform(box: FaceBox) -> FloatArray:
    return create_crop_transform(box.center, _MESH_MARGIN * box.side, box.angle, _MESH_PX)
