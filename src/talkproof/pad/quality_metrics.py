"""Measurements of capture quality during the speech. In each, a higher value is worse."""

from functools import cache

import numpy as np
from numpy.typing import NDArray

from talkproof.face import landmarks
from talkproof.media.timeline import FPS, SAMPLES_PER_FRAME, find_runs
from talkproof.models.runtime import OnnxModel, read_bundled_file
from talkproof.pad.active_speaker import SpeakerCandidate
from talkproof.pad.base import Presentation
from talkproof.types import FloatArray, ImageArray, IntArray

_MAX_REPEATED_FRAME_CHANGE = 0.3
"""In luma levels. A repeated frame differs only by coding noise, and a speaking mouth by more."""
_MIN_STALL_S = 0.19
_MAX_FROZEN_FRACTION = 0.8  # more than this is a still image, which is an attack
_SAMPLE_COUNT = 8
_INNER_FACE = np.s_[:, 24:80, 24:72]


def measure_frozen_duration_s(presentation: Presentation) -> float:
    """Return the longest time for which one frame is repeated, or 0 for a still image."""
    rows = _get_speech_statistics(presentation)
    is_repeated = rows["mouth_change"] < _MAX_REPEATED_FRAME_CHANGE
    times_s = rows["time_s"]
    durations_s = [times_s[stop - 1] - times_s[start] for start, stop in find_runs(is_repeated)]
    all_rows = _select_subject(presentation).track.statistics
    if np.mean(all_rows["mouth_change"] < _MAX_REPEATED_FRAME_CHANGE) > _MAX_FROZEN_FRACTION:
        return 0.0
    return float(max(durations_s, default=0))


def measure_freeze_severity(presentation: Presentation) -> float:
    """Return the frozen duration, divided by up to 3 since long speech averages it out."""
    speech_s = 0 if presentation.transcript else presentation.speech.active.sum() / FPS
    return measure_frozen_duration_s(presentation) / float(np.clip(speech_s / 2, 1, 3))


def measure_missing_fraction(presentation: Presentation) -> float:
    """Return the fraction of the speech that falls in gaps between the face's frames."""
    selection = presentation.get_selection()
    times_s = np.sort(np.concatenate([track.statistics["time_s"] for track, _ in selection.turns]))
    speech_s = np.flatnonzero(selection.speech.active) / FPS
    gaps_s = np.diff(times_s, prepend=times_s[0], append=times_s[-1])
    min_gap_s = max(_MIN_STALL_S, 1.8 * float(np.median(gaps_s)))
    return float(np.mean(gaps_s[np.searchsorted(times_s, speech_s)] > min_gap_s))


def measure_frame_interval_s(presentation: Presentation) -> float:
    """Return the median time between distinct frames, since many cameras repeat frames."""
    rows = _get_speech_statistics(presentation)
    times_s = rows["time_s"][rows["mouth_change"] >= _MAX_REPEATED_FRAME_CHANGE]
    return float(np.median(np.diff(times_s))) if len(times_s) > 4 else 0.0


def measure_aspect_change(presentation: Presentation) -> float:
    """Return the range of the log aspect ratio, which changes when a phone is rotated."""
    sizes = np.concatenate([track.statistics["frame_size"] for track in presentation.tracks])
    return float(np.ptp(np.log(sizes[:, 0] / sizes[:, 1])))


def measure_overexposure(presentation: Presentation) -> float:
    """Return the median gray level of the face."""
    return float(np.median(_sample_faces(presentation)))


def measure_underexposure(presentation: Presentation) -> float:
    """Return the negated gray level of the face's highlights, which depend least on skin tone."""
    return -float(np.percentile(_sample_faces(presentation), 95))


def measure_face_smallness(presentation: Presentation) -> float:
    """Return the negated width of the face in pixels."""
    return -float(np.median(np.ptp(_sample_landmarks(presentation)[..., :2], axis=1).min(axis=1)))


def measure_face_overflow(presentation: Presentation) -> float:
    """Return how far the landmarks extend beyond the frame, in head sizes."""
    points = _sample_landmarks(presentation)
    size = np.median(_select_subject(presentation).track.statistics["frame_size"], 0)
    overflow_px = np.maximum(-points[..., :2], points[..., :2] - size).max(axis=(1, 2))
    return float(np.median(overflow_px / landmarks.compute_head_size(points)))


def measure_head_angle(presentation: Presentation) -> float:
    """Return the angle in degrees between the face's direction and the camera's axis."""
    axes = landmarks.compute_head_axes(_sample_landmarks(presentation))
    return float(np.degrees(np.median(np.arccos(np.abs(axes[:, 2, 2]).clip(max=1)))))


def measure_mouth_occlusion(presentation: Presentation) -> float:
    """Return the median log-odds that an object hides the lips."""
    track, rows = _select_subject(presentation).track, _sample_rows(presentation)
    return float(np.median(load_occlusion_model()(track.mouths[rows][None].astype(np.float32))))


def measure_clipping(presentation: Presentation) -> float:
    """Return the fraction of speech samples near the peak. Codecs round off a clipped plateau."""
    frames = np.flatnonzero(presentation.speech.active)[: 60 * FPS]
    indices = np.add.outer(frames * SAMPLES_PER_FRAME, np.arange(SAMPLES_PER_FRAME))
    amplitudes = np.abs(presentation.audio.take(indices, mode="clip"))
    return float(np.mean(amplitudes > 0.75 * np.percentile(amplitudes, 99.5)))


def measure_noise_level_db(presentation: Presentation) -> float:
    """Return the level of the quietest frames relative to the mean speech power: minus the SNR."""
    speech = presentation.speech
    speech_db = 10 * np.log10(np.mean(10 ** (speech.energy_db[speech.active] / 10)))
    return float(np.percentile(speech.energy_db, 10) - speech_db)


def measure_extra_speech_s(presentation: Presentation) -> float:
    """Return the duration of the other speech around a prompt whose words were recognized."""
    transcript = presentation.transcript
    return transcript.other_speech_s if transcript and transcript.has_prompt_words else 0.0


@cache
def load_occlusion_model() -> OnnxModel:
    return OnnxModel(read_bundled_file("occlusion.onnx"))


def _select_subject(presentation: Presentation) -> SpeakerCandidate:
    """Return the speaker or, if no face fits the audio, the largest face: never a bystander."""
    selection = presentation.get_selection()
    speaker = selection.main_speaker
    score = max(speaker.sync_scores.longest.max(), speaker.comparison.score_out_of_range())
    if score >= selection.measure.threshold:
        return speaker
    return max(selection.candidates, key=lambda c: c.track.box[2] * len(c.frame_indices))


def _get_speech_statistics(presentation: Presentation) -> NDArray[np.void]:
    rows = _select_subject(presentation).track.statistics
    start_s, end_s = presentation.get_selection().estimate_video_span_s()
    return rows[(rows["time_s"] >= start_s) & (rows["time_s"] <= end_s)]


def _sample_rows(presentation: Presentation) -> IntArray:
    speaker = _select_subject(presentation)
    positions = np.linspace(0, len(speaker.frame_indices) - 1, _SAMPLE_COUNT).astype(int)
    return np.asarray(speaker.frame_indices[positions] - speaker.track.start)


def _sample_landmarks(presentation: Presentation) -> FloatArray:
    return _select_subject(presentation).track.points[_sample_rows(presentation)]


def _sample_faces(presentation: Presentation) -> ImageArray:
    track = _select_subject(presentation).track
    rows = np.searchsorted(track.faces.frame_indices[:-1], track.start + _sample_rows(presentation))
    return track.faces.images[rows][_INNER_FACE]
