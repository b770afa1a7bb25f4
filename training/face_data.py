"""Short excerpts of bona fide and forged faces, all passed through the same cameras and codecs."""

import io
from dataclasses import dataclass
from itertools import groupby, islice

import av
import cv2
import numpy as np

from talkproof.face import landmarks
from talkproof.face.bursts import BURST_COLUMNS, BURST_PX, BURST_SHAPE, create_burst_transform
from talkproof.face.track import FaceCrops
from talkproof.media.frame import create_crop_transform, crop_image, transform_points
from talkproof.media.recording import open_recording
from talkproof.media.timeline import FPS
from talkproof.pad.burst_features import compute_burst_features
from talkproof.types import BoolArray, FloatArray, ImageArray
from training.corpus import Corpus, create_rng
from training.face_forgeries import FaceVideo, blur_image, create_hull_mask, redraw_mouth
from training.sync_data import STUDIO, WILD, TrackedClip, load_tracked_clips

_EXCERPT_FRAMES = 16
_BURST_STARTS = (2, 9)  # the first frames are near a keyframe, and unusually sharp
_EXCERPT_SIDE = 2.6  # in head sizes
_BACKGROUND_SIDE = 0.5  # in head sizes
_MAX_CLIP_FRAMES = 250
_STUDIO_CLIPS_PER_SPEAKER = {"grid": 4, "lombard": 1}
_EXCERPTS_PER_CLASS = {WILD: 30, STUDIO: 10}
_BACKGROUND_BURST_COUNT = 8


@dataclass(frozen=True)
class Examples:
    """The features of one clip's excerpts, with shape (examples, bursts, features)."""

    is_studio: bool
    is_bona_fide: BoolArray
    face_features: FloatArray
    background_features: FloatArray


def load_clips(corpus: Corpus, split: str) -> list[TrackedClip]:
    """Return the clips of `split`, with only the first few of each studio speaker."""
    clips = sorted(load_tracked_clips(corpus, split), key=lambda tracked: tracked.clip.speaker)
    return [
        tracked
        for speaker, group in groupby(clips, lambda tracked: tracked.clip.speaker)
        for tracked in islice(group, _STUDIO_CLIPS_PER_SPEAKER.get(speaker.split("-")[0]))
    ]


def generate_examples(tracked: TrackedClip) -> Examples:
    """Record excerpts of a bona fide clip with random cameras, half of them forged."""
    cv2.setNumThreads(1)
    rng, sampler = create_rng("face excerpts", tracked.clip.name), _ExcerptSampler(tracked)
    labels, faces, backgrounds = [], [], []
    for is_bona_fide in [True, False] * _EXCERPTS_PER_CLASS[tracked.source]:
        video = _record_excerpt(sampler, is_bona_fide, rng)
        crops = _crop_faces(video, rng)
        for images in (crops, _simulate_webcam(crops, rng)):
            labels.append(is_bona_fide)
            faces.append(_compute_features(images))
        backgrounds += [_compute_features(_crop_background(video))] * 2
    is_studio = tracked.source == STUDIO
    return Examples(is_studio, np.array(labels), np.array(faces), np.array(backgrounds))


def extract_background_bursts(tracked: TrackedClip) -> FaceCrops:
    """Return bursts of a patch beside the head, for the shortcut control."""
    rng, sampler = create_rng("background", tracked.clip.name), _ExcerptSampler(tracked)
    middles = sorted(sampler.sample_speech_frame(rng) for _ in range(_BACKGROUND_BURST_COUNT))
    videos = (sampler.crop_video(middle, 80, 1, rng) for middle in middles)
    images = np.array([_crop_background(video)[: BURST_SHAPE[0]] for video in videos])
    frame_indices = np.linspace(tracked.track.start, tracked.track.span.stop, len(images), False)
    return FaceCrops(frame_indices.astype(int), images, np.zeros((len(images), 0, 2)))


class _ExcerptSampler:
    def __init__(self, tracked: TrackedClip) -> None:
        track = tracked.track
        times_s = set(track.statistics["time_s"].tolist())
        with open_recording(tracked.clip.path) as recording:
            frames = (frame for frame in recording.decode_frames() if frame.time_s in times_s)
            self._frames = list(islice(frames, _MAX_CLIP_FRAMES))
        positions = np.array([frame.time_s for frame in self._frames]) * FPS - track.start
        positions, points = positions.clip(0, len(track.visible) - 1.001), np.asarray(track.points)
        rows, weights = positions.astype(int), (positions % 1)[:, None, None]
        self._points = (1 - weights) * points[rows] + weights * points[rows + 1]
        self._weights = tracked.speech.active[track.start + rows] + 0.02

    def sample_speech_frame(self, rng: np.random.Generator) -> int:
        return int(rng.choice(len(self._frames), p=self._weights / self._weights.sum()))

    def sample_donor_frame(self, index: int, rng: np.random.Generator) -> int:
        """Return another speech frame, in which the head's pose is near that at `index`."""
        candidates = np.array([self.sample_speech_frame(rng) for _ in range(6)])
        axes = landmarks.compute_head_axes(self._points[[index, *candidates]])[:, 2]
        distances = np.linalg.norm(axes[1:] - axes[0], axis=1)
        return int(candidates[(distances + (abs(candidates - index) < 8)).argmin()])

    def crop_video(
        self, middle: int, head_px: float, step: int, rng: np.random.Generator
    ) -> FaceVideo:
        """Return every `step`th frame around the index `middle`, from a fixed viewport."""
        length = _EXCERPT_FRAMES * step
        start = max(0, min(middle - length // 2, len(self._frames) - length))
        rows = np.arange(start, start + length, step).clip(max=len(self._frames) - 1)
        points, size = self._points[rows], round(_EXCERPT_SIDE * head_px / 2) * 2
        side = _EXCERPT_SIDE * float(np.median(landmarks.compute_head_size(points)))
        center = points[:, landmarks.NOSE, :2].mean(axis=(0, 1))
        transform = create_crop_transform(center, side, rng.normal(0, 0.03), size)
        images = np.array([self._frames[row].crop_gray(transform, size) for row in rows], "f4")
        planar = transform_points(np.linalg.inv(transform), points[..., :2])
        return FaceVideo(images, np.dstack([planar, points[..., 2] * size / side]))


def _record_excerpt(
    sampler: _ExcerptSampler, is_bona_fide: bool, rng: np.random.Generator
) -> FaceVideo:
    head_px = rng.uniform(40, 60) if rng.random() < 0.2 else rng.uniform(60, 100)
    # A step of 2 halves the frame rate, and a step below 1 repeats frames.
    step = rng.choice([1, 2, 0.8, 0.5], p=[0.82, 0.08, 0.06, 0.04])
    middle = sampler.sample_speech_frame(rng)
    video = sampler.crop_video(middle, head_px, max(1, int(step)), rng)
    images = video.images
    if not is_bona_fide:
        donor = sampler.crop_video(sampler.sample_donor_frame(middle, rng), head_px, 1, rng)
        images = redraw_mouth(video, donor, rng)
    rows = (np.arange(_EXCERPT_FRAMES) * min(1, step)).astype(int)
    images = _transcode_video(_simulate_camera(images, video, rng)[rows], rng)
    return FaceVideo(images, video.points[rows])


def _simulate_camera(images: FloatArray, video: FaceVideo, rng: np.random.Generator) -> ImageArray:
    """Apply random optics, exposure and noise, and the filters of a video-call application."""
    size = images.shape[1]
    if rng.random() < 0.3:
        sigma_px, amount = rng.uniform(0.6, 1.6), rng.choice([-1, rng.uniform(0.3, 1.2)])
        images = np.array([i + float(amount) * (i - blur_image(i, sigma_px)) for i in images])
    if rng.random() < 0.3:
        images = images * rng.uniform(0.3, 1.2)
    if rng.random() < 0.1:  # automatic exposure, or mains flicker
        images = images * rng.lognormal(0, 0.01, (len(images), 1, 1)).astype(np.float32)
    if rng.random() < 0.35:
        noise = rng.standard_normal(images.shape, np.float32) * rng.uniform(1, 6)
        sigma_px = rng.uniform(0.3, 1)
        images = images + np.array([blur_image(image, sigma_px) for image in noise])
    if rng.random() < 0.15:  # a motion-adaptive temporal denoiser
        images, strength, limit = images.copy(), rng.uniform(0.5, 0.85), rng.uniform(4, 12)
        for index in range(1, len(images)):
            change = images[index - 1] - images[index]
            images[index] += strength * np.exp(-blur_image(np.abs(change), 1) / limit) * change
    images = images.clip(0, 255).round().astype(np.uint8)
    if rng.random() < 0.12:  # a beauty filter
        sigma = rng.uniform(8, 30)
        images = np.array([cv2.bilateralFilter(image, 7, sigma, 3) for image in images])
    if rng.random() < 0.1:  # a virtual background
        background = blur_image(images[0], 0.2 * video.head_px)
        for image, points in zip(images, video.points, strict=True):
            outline = points + 0.3 * (points - points.mean(axis=0)) + rng.normal(0, 1, 3)
            mask = create_hull_mask(outline, size, 2)
            image[:] = cv2.blendLinear(image, background, mask, 1 - mask)
    return images


def _transcode_video(images: ImageArray, rng: np.random.Generator) -> FloatArray:
    """Encode `images` as a browser or a video editor does, and decode them."""
    if rng.random() < 0.12:
        bit_rate = round(images[0].size * FPS * rng.uniform(0.04, 0.2))
        codec, options = "libvpx", {"b": str(bit_rate), "deadline": "realtime", "cpu-used": "8"}
    else:
        codec, options = "libx264", {"crf": str(rng.integers(19, 30)), "preset": "veryfast"}
        options |= [{"tune": "zerolatency"}, {"subq": "6"}, {"subq": "6"}, {}][rng.integers(4)]
    with av.open(file := io.BytesIO(), "w", "matroska") as container:
        stream = container.add_stream(codec, FPS, options | {"threads": "1"})
        stream.cctx.height, stream.cctx.width = images.shape[1:]
        for image in images:
            planes = np.full((len(image) * 3 // 2, len(image)), 128, np.uint8)
            planes[: len(image)] = cv2.convertScaleAbs(image, alpha=219 / 255, beta=16)
            container.mux(stream.encode(av.VideoFrame.from_ndarray(planes, "yuv420p")))
        container.mux(stream.encode())
    with av.open(io.BytesIO(file.getvalue())) as container:
        luma = [frame.to_ndarray()[: images.shape[1]] for frame in container.decode(video=0)]
    return ((np.array(luma, np.float32) - 16) * (255 / 219)).clip(0, 255)


def _crop_faces(video: FaceVideo, rng: np.random.Generator) -> FloatArray:
    """Crop as the tracker does, with the noisier landmarks of a degraded video."""
    center, side = BURST_PX / 2 + rng.normal(0, 2, 2), BURST_PX * rng.lognormal(0, 0.05)
    pose, jitter_px = create_crop_transform(center, side, 0, BURST_PX), rng.uniform(0, 0.15)
    crops = []
    for image, points in zip(video.images, video.points, strict=True):
        transform = create_burst_transform(video.points[0], points) @ pose
        transform[:2, 2] += rng.normal(0, jitter_px, 2)
        crops.append(crop_image(image, transform, BURST_PX, BURST_PX)[:, BURST_COLUMNS])
    return np.array(crops)


def _crop_background(video: FaceVideo) -> FloatArray:
    size = round(_BACKGROUND_SIDE * video.head_px)
    return np.array([cv2.resize(image[:size, :size], BURST_SHAPE[:0:-1]) for image in video.images])


def _simulate_webcam(images: FloatArray, rng: np.random.Generator) -> FloatArray:
    """Add a long exposure, 30 fps, side lighting and saturation, which the train split lacks."""
    if rng.random() < 0.6:
        previous = np.concatenate([images[:1], images[:-1]])
        images = images + rng.uniform(0.1, 0.5) * (previous - images)
    if rng.random() < 0.3:
        positions = 2 + np.arange(len(images)) * FPS / 30
        rows, weights = positions.astype(int), (positions % 1)[:, None, None]
        images = (1 - weights) * images[rows] + weights * images[rows + 1]
    light = cv2.resize(rng.lognormal(0, rng.uniform(0, 0.6), (3, 2)), BURST_SHAPE[:0:-1])
    exposure = rng.lognormal(0, 0.3) * light * (images.clip(0) / 255) ** rng.lognormal(0, 0.35)
    return 255 * np.tanh(1.1 * exposure)


def _compute_features(images: FloatArray) -> list[FloatArray]:
    bursts = (images[start : start + BURST_SHAPE[0]] for start in _BURST_STARTS)
    return [compute_burst_features(burst.round().astype(np.uint8)) for burst in bursts]
