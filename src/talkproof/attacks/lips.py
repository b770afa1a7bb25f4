"""Animates a photo's mouth, by lip cloning (Abboud et al., 3.4) or with a cut-out."""

import cv2
import numpy as np

from talkproof.attacks.photos import Photo, TimedImages
from talkproof.attacks.warp import triangulate_points, warp_triangles
from talkproof.face import landmarks
from talkproof.face.landmarks import compute_head_size, compute_lip_opening
from talkproof.face.track import FaceTrack
from talkproof.media.frame import create_crop_transform
from talkproof.media.timeline import FPS
from talkproof.types import FloatArray

# MPEG-4's feature points 8.1 to 8.10 on the outer contour, and 2.2 to 2.9 on the inner.
LIP_POINTS = [landmarks.OUTER_LIPS[n] for n in (0, 2, 4, 5, 6, 8, 10, 13, 15, 17)]
LIP_POINTS += [landmarks.INNER_LIPS[n] for n in (0, 3, 5, 7, 10, 13, 15, 17)]
_ANCHOR_POINTS = landmarks.JAW + landmarks.NOSE[2:]
_MASK_PX = 200


def transfer_expressions(photo: Photo, driver: FaceTrack) -> FloatArray:
    """Return the (frames, points, 2) landmarks of `photo`, displaced as those of `driver` are."""
    shapes = landmarks.frontalize_landmarks(driver.points[:])
    errors = np.abs(compute_lip_opening(driver.points[:]) - compute_lip_opening(photo.points[None]))
    neutral_shape = shapes[np.argsort(errors)[:5]].mean(axis=0)
    to_photo = compute_head_size(photo.points) * landmarks.compute_head_axes(photo.points).T
    return np.asarray(photo.points + (shapes - neutral_shape) @ to_photo)[..., :2]


def clone_lips(photo: Photo, driver: FaceTrack) -> TimedImages:
    """Yield `photo` with its 18 lip points following `driver`, and its jaw and nose fixed."""
    source = photo.points[LIP_POINTS + _ANCHOR_POINTS, :2]
    targets = np.repeat(source[None], len(driver.points), axis=0)
    targets[:, : len(LIP_POINTS)] = transfer_expressions(photo, driver)[:, LIP_POINTS]
    # Triangulate once, on an open mouth, so that no triangle spans both lips or flickers.
    open_index = np.argsort(compute_lip_opening(driver.points[:]))[len(targets) * 3 // 4]
    triangles = triangulate_points(targets[open_index])
    for frame_index, target in enumerate(targets, start=driver.start):
        yield frame_index / FPS, warp_triangles(photo.image, source, target, triangles)


def cut_out_mouth(
    photo: Photo,
    driver: FaceTrack,
    frames: TimedImages,
    *,
    radii: tuple[float, float] = (0.45, 0.3),
    feather: float = 0.01,
) -> TimedImages:
    """Yield `photo` with the mouth of `driver` composited through an elliptical mask.

    Args:
        photo: The foreground.
        driver: A track whose landmarks are in the pixels of `frames`.
        frames: The driving video.
        radii: The mask's horizontal and vertical radii, in head sizes.
        feather: The standard deviation of the blur at the mask's edge, in head sizes.
    """
    y, x = (np.mgrid[:_MASK_PX, :_MASK_PX] - (_MASK_PX - 1) / 2) * 2 / _MASK_PX
    mask = (np.hypot(x / radii[0], (y - 0.04) / radii[1]) < 1).astype(np.float32)
    mask = cv2.GaussianBlur(mask, (0, 0), feather * _MASK_PX / 2)
    mask_to_photo, size = _create_mask_transform(photo.points), photo.image.shape[1::-1]
    alpha = cv2.warpAffine(mask, mask_to_photo[:2], size)
    photo_alpha = 1 - alpha
    for time_s, image in frames:
        row = np.clip(round(time_s * FPS) - driver.start, 0, len(driver.points) - 1)
        smoothed_points = driver.points[max(0, row - 4) : row + 5].mean(axis=0)
        to_photo = mask_to_photo @ np.linalg.inv(_create_mask_transform(smoothed_points))
        background = cv2.warpAffine(image, to_photo[:2], size, borderMode=cv2.BORDER_REPLICATE)
        yield time_s, cv2.blendLinear(background, photo.image, alpha, photo_alpha)


def _create_mask_transform(points: FloatArray) -> FloatArray:
    center, size = points[landmarks.OUTER_LIPS, :2].mean(axis=0), float(compute_head_size(points))
    return create_crop_transform(center, 2 * size, landmarks.compute_roll(points), _MASK_PX)
