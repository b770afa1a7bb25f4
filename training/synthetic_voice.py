"""Set the threshold of the `synthetic_voice` cue, and print its error rates and controls."""

import io
import json
import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import av
import numpy as np
from scipy import signal
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import StratifiedKFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from talkproof.audio.vad import Speech, detect_speech
from talkproof.evaluation.csv_io import read_csv
from talkproof.exceptions import AcquisitionError
from talkproof.media.recording import decode_audio
from talkproof.media.timeline import SAMPLE_RATE, SAMPLES_PER_FRAME
from talkproof.pad.synthetic_voice import compute_voice_scores
from talkproof.types import FloatArray
from training.corpus import Corpus, create_rng, map_in_parallel
from training.degrade import add_noise, add_reverberation

_BONA_FIDE = "bona fide"
_THRESHOLD_STEP = 0.5
_MAX_BPCER = 0.001
_CONDITION_STRIDE = 3
_Rng = np.random.Generator


@dataclass(frozen=True)
class Utterance:
    path: Path
    group: str
    """The generator, or which bona fide set the utterance belongs to."""


def calibrate_synthetic_voice(corpus: Corpus, output_directory: Path) -> None:
    """Set the threshold from bona fide speech alone. The attacks in `../voices` are only scored."""
    voices = _read_voices(corpus.manifest_path.parent / "../voices/manifest.csv")
    utterances = voices + [
        Utterance(clip.path, f"{_BONA_FIDE}, corpus {split}")
        for split in ("train", "dev")
        for clip in corpus.read_clips(split)
    ]
    scores = np.array(map_in_parallel(_score_utterance, utterances))
    groups = np.array([utterance.group for utterance in utterances])
    is_dev = groups == f"{_BONA_FIDE}, corpus dev"
    threshold = min(
        _compute_threshold(scores[np.char.startswith(groups, _BONA_FIDE) & ~is_dev]),
        _compute_threshold(scores[is_dev]),
    )
    content = json.dumps({"threshold": threshold}) + "\n"
    (output_directory / "synthetic_voice.json").write_text(content)
    print(f"threshold {threshold}\n\n| Speech | Flagged |\n| --- | --- |")
    for group in np.unique(groups):
        print(f"| {group} | {_format_count(scores[groups == group], threshold)} |")
    print(_format_conditions(voices[::_CONDITION_STRIDE], threshold))
    print(_format_controls(voices, scores[: len(voices)]))


def _read_voices(manifest_path: Path) -> list[Utterance]:
    rows = [row.cells for row in read_csv(manifest_path, ["path", "split", "kind"])]
    return [
        Utterance(manifest_path.parent / row["path"], row["generator"] or _BONA_FIDE)
        for row in rows
        if row["split"] == "train"
    ]


def _score_utterance(utterance: Utterance, condition: str | None = None) -> float:
    """Return the cue's score, or NaN if there is too little speech."""
    audio = decode_audio(utterance.path)
    if condition:
        degraded = _CONDITIONS[condition](audio, create_rng(condition, utterance.path.name))
        audio = degraded.astype(np.float32)
    try:
        return compute_voice_scores(audio, np.flatnonzero(detect_speech(audio).active)).score
    except AcquisitionError:
        return math.nan


def _compute_threshold(scores: FloatArray) -> float:
    """Return the highest multiple of _THRESHOLD_STEP that flags at most _MAX_BPCER of `scores`."""
    return (
        math.floor(np.nanquantile(scores, _MAX_BPCER, method="lower") / _THRESHOLD_STEP)
        * _THRESHOLD_STEP
    )


def _format_count(scores: FloatArray, threshold: float) -> str:
    return f"{(scores < threshold).sum()}/{np.isfinite(scores).sum()}"


def _format_conditions(voices: list[Utterance], threshold: float) -> str:
    is_bona_fide = np.array([utterance.group == _BONA_FIDE for utterance in voices])
    lines = ["", "| Condition | Synthetic flagged | Bona fide flagged |", "| --- | --- | --- |"]
    for condition in _CONDITIONS:
        scores = np.array(map_in_parallel(partial(_score_utterance, condition=condition), voices))
        cells = (_format_count(scores[mask], threshold) for mask in (~is_bona_fide, is_bona_fide))
        lines.append(f"| {condition} | {' | '.join(cells)} |")
    return "\n".join(lines)


def _format_controls(voices: list[Utterance], scores: FloatArray) -> str:
    """Compare the cue with cross-validated classifiers that see only a property of the source."""
    labels = [utterance.group == _BONA_FIDE for utterance in voices]
    speeches = [detect_speech(decode_audio(utterance.path)) for utterance in voices]
    detectors = {"The cue": np.nan_to_num(scores)}
    for name, measure in (("Leading silence", _measure_silence), ("Bandwidth", _measure_bandwidth)):
        classifier = make_pipeline(StandardScaler(), LogisticRegression())
        features = np.array([measure(speech) for speech in speeches])
        folds = StratifiedKFold(shuffle=True, random_state=0)
        detectors[name] = cross_val_predict(
            classifier, features, labels, cv=folds, method="decision_function"
        )
    rows = (
        f"| {name} | {roc_auc_score(labels, values):.2f} |" for name, values in detectors.items()
    )
    return "\n".join(["", "| Detector | Area under the ROC curve |", "| --- | --- |", *rows])


def _measure_silence(speech: Speech) -> list[float]:
    """Return the log duration of the leading silence, and its level relative to the peak."""
    frame_count = max(1, speech.active.argmax())
    return [math.log(frame_count), speech.energy_db[:frame_count].mean() - speech.energy_db.max()]


def _measure_bandwidth(speech: Speech) -> FloatArray:
    """Return the highest frequencies whose power is within 40, 50 and 60 dB of the peak."""
    frequencies_hz, power = signal.welch(speech.samples, SAMPLE_RATE)
    return np.array([frequencies_hz[power > power.max() * 10**-n].max() for n in (4, 5, 6)])


def _transcode_audio(codec: str, bit_rate: int, audio: FloatArray, _: _Rng) -> FloatArray:
    frame = av.AudioFrame.from_ndarray(audio[None], "fltp", "mono")
    frame.sample_rate, frame.pts = SAMPLE_RATE, 0
    with av.open(file := io.BytesIO(), "w", "matroska") as container:
        # The default AAC coder can loop forever on digital silence.
        options = {"aac_coder": "fast"} if codec == "aac" else {}
        stream = container.add_stream(codec, 48000, options, layout="mono", bit_rate=bit_rate)
        container.mux(stream.encode(frame) + stream.encode())
    return decode_audio(file.getvalue())


def _mute_pauses(audio: FloatArray, _: _Rng) -> FloatArray:
    return audio * detect_speech(audio).active.repeat(SAMPLES_PER_FRAME)[: len(audio)]


def _trim_leading_silence(audio: FloatArray, _: _Rng) -> FloatArray:
    return audio[detect_speech(audio).active.argmax() * SAMPLES_PER_FRAME :]


_CONDITIONS: dict[str, Callable[[FloatArray, _Rng], FloatArray]] = {
    "Unchanged": lambda audio, _: audio,
    "Leading silence removed": _trim_leading_silence,
    "Pauses muted": _mute_pauses,
    "The first 2.5 s": lambda audio, _: audio[: 5 * SAMPLE_RATE // 2],
    "Opus at 64 kbit/s": partial(_transcode_audio, "libopus", 64000),
    "Opus at 16 kbit/s": partial(_transcode_audio, "libopus", 16000),
    "AAC at 64 kbit/s": partial(_transcode_audio, "aac", 64000),
    "Limited to 4 kHz": lambda audio, _: signal.resample_poly(
        signal.resample_poly(audio, 1, 2), 2, 1
    ),
    "Reverberation": partial(add_reverberation, rt60_s=0.4, drr_db=6),
    "Noise at 30 dB SNR": partial(add_noise, snr_db=30),
    "Noise at 15 dB SNR": partial(add_noise, snr_db=15),
    "Played 1% faster": lambda audio, _: signal.resample_poly(audio, 100, 101),
}
