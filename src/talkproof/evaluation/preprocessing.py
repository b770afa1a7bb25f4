"""Cached preprocessing, so that each recording is decoded and tracked once."""

from collections.abc import Mapping
from dataclasses import is_dataclass
from pathlib import Path
from typing import Any

from numpy.typing import ArrayLike

from talkproof.audio.vad import detect_speech
from talkproof.evaluation.cache import Arrays, Cache
from talkproof.exceptions import AcquisitionError
from talkproof.face.track import FaceCrops, FaceTrack
from talkproof.identity.matcher import Sample
from talkproof.pad.base import Presentation
from talkproof.pipeline.preprocessing import preprocess_recording
from talkproof.pipeline.scoring import PipelineConfig, run_pipeline

_SELECTION_ONLY = PipelineConfig(for_identity=True, scorers=())


def load_presentation(cache: Cache, video: Path | bytes, dense: bool = False) -> Presentation:
    """Preprocess `video`, with `dense` landmarks or else for identity. Raises AcquisitionError."""

    def preprocess() -> dict[str, ArrayLike]:
        result = preprocess_recording(video, for_identity=not dense, dense_landmarks=dense)
        return {"audio": result.audio} | _flatten_records(dict(enumerate(result.tracks)))

    arrays, tracks = cache.get_or_compute(("tracks", video, dense), preprocess), []
    for record in _split_records(arrays):
        fields = {name: array for name, array in record.items() if "." not in name}
        for key in ("faces", "portraits", "bursts"):
            fields[key] = FaceCrops(**_select_prefix(record, key))
        tracks.append(FaceTrack(int(fields.pop("start")), **fields))
    return Presentation(detect_speech(arrays["audio"]), tracks)


def load_samples(cache: Cache, clip: Path) -> list[Sample]:
    """Return the matchers' input, live or not. It is empty if `clip` has no speaking face."""

    def extract_samples() -> dict[str, ArrayLike]:
        presentation = load_presentation(cache, clip)
        presentation = run_pipeline(presentation, _SELECTION_ONLY).presentation or presentation
        return _flatten_records(dict(enumerate(presentation.get_samples())))

    try:
        arrays = cache.get_or_compute(("samples", clip), extract_samples)
    except AcquisitionError:
        return []
    return [Sample(**record) for record in _split_records(arrays)]


def measure_speech_duration_s(cache: Cache, clip: Path) -> float:
    """Return the time from the first speech to the last, or 0 if `clip` is silent or unreadable."""

    def measure() -> dict[str, ArrayLike]:
        speech = load_presentation(cache, clip).speech
        start_s, end_s = speech.span_s if speech.active.any() else (0, 0)
        return {"duration_s": end_s - start_s}

    try:
        return float(cache.get_or_compute(("speech", clip), measure)["duration_s"])
    except AcquisitionError:
        return 0


def _flatten_records(values: Mapping[Any, Any], prefix: str = "") -> dict[str, ArrayLike]:
    """Convert nested dataclasses to arrays with dotted names, such as `0.faces.images`."""
    arrays: dict[str, ArrayLike] = {}
    for key, value in values.items():
        name, is_record = f"{prefix}{key}", is_dataclass(value)
        arrays |= _flatten_records(vars(value), f"{name}.") if is_record else {name: value}
    return arrays


def _select_prefix(arrays: Arrays, name: object) -> dict[str, Any]:
    prefix = f"{name}."
    return {key.removeprefix(prefix): a for key, a in arrays.items() if key.startswith(prefix)}


def _split_records(arrays: Arrays) -> list[dict[str, Any]]:
    count = len({name.partition(".")[0] for name in arrays if "." in name})
    return [_select_prefix(arrays, index) for index in range(count)]
