"""Online multi-face tracking. A cut starts a new track."""

import math
from itertools import pairwise

import cv2
import numpy as np

from talkproof.face.detection import FaceBox, detect_faces
from talkproof.face.mesh import (
    FaceDetection,
    fit_mesh,
    fit_mesh_any_orientation,
    interpolate_detection,
)
from talkproof.face.track import FaceTrack, Tracklet
from talkproof.media.buffer import SpooledBuffer
from talkproof.media.frame import VideoFrame
from talkproof.types import FloatArray, ImageArray

MAX_FACES = 12
_DETECTION_INTERVAL_S = 1.0  # while a face is tracked
_REDETECTION_INTERVAL_S = 0.11  # while one is lost
_MAX_ABSENCE_S = 2.0
_MIN_SIMILARITY = 0.74
"""Above the similarity of any two training speakers, and below 99.8% of consecutive frames'."""
_MIN_MERGE_SIMILARITY = 0.78
_MAX_MERGE_CANDIDATES = 2 * MAX_FACES
_KEYFRAME_INTERVAL_S = 0.105
"""The mesh dominates the cost, and the cues read crops, so it only has to follow the head.
A longer interval accepts a few more same-sentence dubs."""
_MAX_KEYFRAME_DISPLACEMENT = 0.05
"""In face sizes. Faster movement is tracked frame by frame."""
_MAX_FIT_DISPLACEMENT = 0.15
"""In face sizes. After a larger movement the mesh is inaccurate, and is fitted again."""


class FaceTracker:
    """Tracks every face in frames that arrive in presentation order.

    Args:
        for_identity: Also store portraits and frame differences.
        dense_landmarks: Fit the mesh in every frame, and not only in keyframes.
    """

    def __init__(self, *, for_identity: bool, dense_landmarks: bool) -> None:
        self._for_identity, self._buffer = for_identity, SpooledBuffer()
        self._keyframe_interval_s = 0 if dense_landmarks else _KEYFRAME_INTERVAL_S
        self._pending_frames: list[VideoFrame] = []
        self._tracklets: list[Tracklet] = []
        self._active_tracklets: list[Tracklet] = []
        self._detections: list[FaceDetection] = []
        self._keyframe_time_s = self._lost_time_s = -math.inf
        self._detection_time_s = self._exhaustive_detection_time_s = -math.inf

    def add_frame(self, frame: VideoFrame) -> None:
        if frame.time_s - self._keyframe_time_s > self._keyframe_interval_s:
            self._flush_frames()
        self._pending_frames.append(frame)

    def finalize(self, frame_count: int) -> list[FaceTrack]:
        """Return the tracks within the first `frame_count` frames of the timeline."""
        self._flush_frames()
        for tracklet in self._tracklets:
            tracklet.portrait_selector.flush()
        tracks = (t.build_track(frame_count) for t in _merge_tracklets(self._tracklets))
        return [track for track in tracks if track]

    def _flush_frames(self) -> None:
        frames, self._pending_frames = self._pending_frames, []
        if frames:
            self._keyframe_time_s = frames[-1].time_s
            if not self._try_keyframe_update(frames):
                for frame in frames:
                    self._update_tracklets(frame)

    def _try_keyframe_update(self, frames: list[VideoFrame]) -> bool:
        """Fit only the last frame, and interpolate the others.

        Return False, with no state changed, unless each frame shows the same slowly moving faces.
        """
        *skipped_frames, keyframe = frames
        is_recently_lost = keyframe.time_s - self._lost_time_s < _DETECTION_INTERVAL_S
        if not skipped_frames or not self._detections or is_recently_lost:
            return False
        paths: list[list[FaceDetection]] = []
        for before in self._detections:
            after = fit_mesh(keyframe, before.box)
            if not after or _get_displacement(before.box, after.box) > _MAX_KEYFRAME_DISPLACEMENT:
                return False
            if any(after.box.overlaps(path[-1].box) for path in paths):
                return False
            between = (interpolate_detection(frame, before, after) for frame in skipped_frames)
            paths.append(path := [before, *between, after])
            if any(compute_similarity(a.face, b.face) < _MIN_SIMILARITY for a, b in pairwise(path)):
                return False
        self._detections = [path[-1] for path in paths]
        for before, *path in paths:
            tracklet = next(t for t in self._active_tracklets if t.last is before)
            for frame, detection in zip(frames, path, strict=True):
                tracklet.add_detection(frame, detection)
        if keyframe.time_s - self._detection_time_s >= _DETECTION_INTERVAL_S:
            self._detect_new_faces(keyframe)
            for detection in self._detections[len(paths) :]:
                self._assign_tracklet(detection).add_detection(keyframe, detection)
        return True

    def _update_tracklets(self, frame: VideoFrame) -> None:
        time_s = frame.time_s
        previous_detections, self._detections = self._detections, []
        for detection in previous_detections:
            self._add_face(frame, detection.box, fit_mesh(frame, detection.box))
        self._active_tracklets = [
            t for t in self._active_tracklets if time_s - t.last.time_s <= _MAX_ABSENCE_S
        ]
        if len(self._detections) < len(previous_detections):
            self._lost_time_s = time_s
        is_lost = not self._detections or time_s - self._lost_time_s < _DETECTION_INTERVAL_S
        interval_s = _REDETECTION_INTERVAL_S if is_lost else _DETECTION_INTERVAL_S
        if self._lost_time_s == time_s or time_s - self._detection_time_s >= interval_s:
            self._detect_new_faces(frame)
        for detection in self._detections:
            self._assign_tracklet(detection).add_detection(frame, detection)

    def _detect_new_faces(self, frame: VideoFrame) -> None:
        self._detection_time_s = frame.time_s
        is_due = frame.time_s - self._exhaustive_detection_time_s >= _DETECTION_INTERVAL_S / 2
        if exhaustive := is_due and not self._detections:
            self._exhaustive_detection_time_s = frame.time_s
        for box in detect_faces(frame, exhaustive=exhaustive):
            if len(self._detections) < MAX_FACES and not self._is_tracked(box):
                self._add_face(frame, box, fit_mesh_any_orientation(frame, box))

    def _is_tracked(self, box: FaceBox) -> bool:
        return any(box.overlaps(detection.box) for detection in self._detections)

    def _add_face(self, frame: VideoFrame, box: FaceBox, detection: FaceDetection | None) -> None:
        if detection and _get_displacement(box, detection.box) > _MAX_FIT_DISPLACEMENT:
            detection = fit_mesh(frame, detection.box)
        if detection and not self._is_tracked(detection.box):
            self._detections.append(detection)

    def _assign_tracklet(self, detection: FaceDetection) -> Tracklet:
        """Return the active tracklet that matches in position and appearance, or a new one."""
        for tracklet in reversed(self._active_tracklets):
            if _is_adjacent(tracklet.last, detection) and (
                compute_similarity(tracklet.last.face, detection.face) >= _MIN_SIMILARITY
            ):
                return tracklet
        tracklet = Tracklet(detection, self._buffer, self._for_identity)
        self._active_tracklets.append(tracklet)
        self._tracklets.append(tracklet)
        return tracklet


def _merge_tracklets(tracklets: list[Tracklet]) -> list[Tracklet]:
    """Join tracklets of one face that a blink, a fast movement or an occlusion split."""
    merged: list[Tracklet] = []
    for tracklet in tracklets:
        for candidate in merged[: -_MAX_MERGE_CANDIDATES - 1 : -1]:
            if _is_adjacent(candidate.last, tracklet.first) and any(
                compute_similarity(before, after) >= _MIN_MERGE_SIMILARITY
                for before in candidate.faces.images[-6:]
                for after in tracklet.faces.images[:6]
            ):
                candidate.extend(tracklet)
                break
        else:
            merged.append(tracklet)
    return merged


def compute_similarity(face: ImageArray, other_face: ImageArray) -> float:
    """Return the peak normalized cross-correlation of two high-pass filtered upper faces."""
    image, template = _apply_high_pass(face), _apply_high_pass(other_face)[2:-2, 2:-2]
    return float(cv2.matchTemplate(image, template, cv2.TM_CCOEFF_NORMED).max())


def _apply_high_pass(face: ImageArray) -> FloatArray:
    upper = cv2.resize(face[:63], (32, 21), interpolation=cv2.INTER_AREA).astype(np.float32)
    detail = upper - cv2.blur(upper, (9, 9))
    return np.asarray(detail / (cv2.blur(np.abs(detail), (9, 9)) + 3))


def _is_adjacent(before: FaceDetection, after: FaceDetection) -> bool:
    is_near = np.hypot(*(before.box.center - after.box.center)) < before.box.side
    return bool(is_near and 0 < after.time_s - before.time_s <= _MAX_ABSENCE_S)


def _get_displacement(before: FaceBox, after: FaceBox) -> float:
    displacement = np.hypot(*(after.center - before.center)) + abs(after.side - before.side)
    return float(displacement / before.side)
