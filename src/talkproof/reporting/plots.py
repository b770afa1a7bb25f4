"""The plots of one recording, each as a data URL."""

import cv2
import numpy as np

from talkproof.face import landmarks
from talkproof.media.timeline import FPS, find_runs
from talkproof.pad.active_speaker import MIN_SPEECH_FRAMES, SpeakerSelection
from talkproof.pad.windows import SlidingWindows
from talkproof.reporting.drawing import (
    AMBER,
    BLUE,
    GREY,
    INK,
    RED,
    create_strip_axes,
    render_jpeg,
    render_with_legend,
)
from talkproof.types import FloatArray, ImageArray

_ZOOM = 3
_MAP_PX, _MAX_MAP_FACES, _MAX_MAP_FRAMES = 288, 3, 500
_SHORT_WINDOWS = SlidingWindows((MIN_SPEECH_FRAMES,), margin=0)


def plot_face_strip(selection: SpeakerSelection) -> str:
    """Draw the speaker's face at six speech frames, with the tracked lip contours."""
    faces, indices = selection.main_speaker.track.faces, selection.main_speaker.frame_indices
    shown_indices, tiles = indices[np.linspace(0, len(indices) - 1, 8).astype(int)[1:-1]], []
    for row in np.abs(faces.frame_indices[:, None] - shown_indices).argmin(axis=0):
        tile = cv2.resize(faces.images[row], None, None, _ZOOM, _ZOOM, cv2.INTER_CUBIC)
        tile = cv2.cvtColor(tile, cv2.COLOR_GRAY2BGR)
        points = np.rint(((faces.points[row] + 0.5) * _ZOOM - 0.5) * 16).astype(np.int32)
        contours = [points[landmarks.OUTER_LIPS], points[landmarks.INNER_LIPS]]
        tiles.append(cv2.polylines(tile, contours, True, (255, 200, 60), 1, cv2.LINE_AA, shift=4))
    return render_jpeg(np.hstack(tiles))


def plot_correlation_map(selection: SpeakerSelection) -> str:
    """Draw Hershey and Movellan's map for the speaker, and then for the other faces in view."""
    speaker, energy_db = selection.main_speaker, _clip_energy(selection)
    middle, tiles = speaker.frame_indices[len(speaker.frame_indices) // 2], []
    lag = round((speaker.comparison.estimate_offset_ms() or 0) * FPS / 1000)
    others = [c for c in selection.candidates if c is not speaker and middle in c.frame_indices]
    for track in [candidate.track for candidate in (speaker, *others)][:_MAX_MAP_FACES]:
        for images, indices, step in (
            (track.faces.images, track.faces.frame_indices, 1),
            (track.mouths, track.start + np.arange(len(track.visible)), 3),
        ):
            rows = np.sort(np.abs(indices - middle).argsort()[:_MAX_MAP_FRAMES])
            energy = energy_db.take(indices[rows] + lag, mode="clip")
            tiles.append(_draw_heat_map(images[rows], energy, step))
    padding = [np.full_like(tiles[0], 255)] * (2 * _MAX_MAP_FACES - len(tiles))
    return render_jpeg(np.hstack(tiles + padding))


def _draw_heat_map(images: ImageArray, energy: FloatArray, step: int) -> ImageArray:
    """Tint the mean image by each pixel's squared correlation with `energy`.

    Both are differenced over `step` rows, which removes slow head movement.
    """
    pixels = np.array([cv2.GaussianBlur(image, (5, 5), 1) for image in images], np.float32)
    video, audio = pixels[step:] - pixels[:-step], energy[step:] - energy[:-step]
    # The variance floor suppresses spurious correlation in flat regions.
    norms = ((video**2).sum(axis=0) + 9 * len(video)) * (audio @ audio) + 1e-9
    tint = (2.5 * np.tensordot(audio, video, 1) ** 2 / norms - 0.1).clip(0, 1)[..., None]
    blended = (1 - tint) * images.mean(axis=0)[..., None] + tint * np.array([0, 90, 255])
    return np.asarray(cv2.resize(blended, (_MAP_PX, _MAP_PX)), np.uint8)


def plot_lips_and_energy(selection: SpeakerSelection) -> str:
    axes, energy = create_strip_axes("Time (s)", ""), _normalize_range(_clip_energy(selection))
    time_s, opening = np.arange(len(energy)) / FPS, np.full(len(energy), np.nan)
    frame_counts = np.bincount(selection.candidate_indices, minlength=len(selection.candidates))
    for index in np.argsort(frame_counts):
        track = selection.candidates[index].track
        values = _normalize_range(landmarks.compute_lip_opening(track.points[:]))
        opening[track.span] = np.where(track.visible, values, np.nan)
    axes.fill_between(time_s, energy, color=AMBER, alpha=0.45, lw=0, label="Speech energy")
    axes.plot(time_s, opening, color=BLUE, label="Lip opening")
    axes.set(yticks=[], xlim=(0, time_s[-1]), ylim=(0, 1.05))
    return render_with_legend(axes)


def plot_sync_scores(selection: SpeakerSelection) -> str:
    axes, active = create_strip_axes("Time (s)", "Synchrony score"), selection.speech.active
    for index, (start, stop) in enumerate(find_runs(active)):
        label = None if index else "Speech"
        axes.axvspan(start / FPS, stop / FPS, color=AMBER, alpha=0.15, lw=0, label=label)
    time_s, (scores, short_scores) = np.arange(len(active)) / FPS, np.full((2, len(active)), np.nan)
    scores[selection.frame_indices] = selection.sync_scores.worst
    speaker, count = selection.main_speaker, len(selection.main_speaker.frame_indices)
    short_windows = _SHORT_WINDOWS.compute_scores(speaker.comparison.score_window, count, count)
    short_scores[speaker.frame_indices] = short_windows.longest
    axes.plot(time_s, short_scores, color=GREY, lw=1, label="0.7 s windows")
    axes.plot(time_s, scores, color=BLUE, label="The score that counts")
    axes.axhline(selection.measure.threshold, color=RED, ls="--", lw=1, label="Threshold")
    axes.set_xlim(0, time_s[-1])
    axes.margins(y=0.2)
    return render_with_legend(axes)


def plot_shift_curve(selection: SpeakerSelection, offset_ms: int | None) -> str:
    axes = create_strip_axes("Audio delay (ms)", "Agreement")
    curve = selection.main_speaker.comparison.compute_shift_curve()
    axes.axvspan(*curve.accepted_ms, color=BLUE, alpha=0.1, lw=0, label="Accepted offsets")
    axes.plot(curve.offsets_ms, curve.values, color=BLUE)
    if offset_ms is not None:
        axes.axvline(offset_ms, color=INK, lw=1, label=f"Best fit: {offset_ms} ms")
    axes.margins(x=0)
    return render_with_legend(axes)


def _clip_energy(selection: SpeakerSelection) -> FloatArray:
    return np.asarray(np.maximum(selection.speech.energy_db, selection.speech.energy_db.max() - 45))


def _normalize_range(values: FloatArray) -> FloatArray:
    return np.asarray((values - values.min()) / (np.ptp(values) + 1e-9))
