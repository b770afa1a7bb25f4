"""Select and track the clips for the synchrony model."""

from dataclasses import dataclass
from pathlib import Path

import cv2

from talkproof.audio.vad import Speech
from talkproof.evaluation.csv_io import read_csv
from talkproof.evaluation.manifest import Clip
from talkproof.face.track import FaceTrack
from talkproof.pipeline.preprocessing import preprocess_recording
from training.corpus import Corpus, find_longest_track, map_in_parallel

STUDIO, WILD, SYNTHETIC = "studio", "wild", "synthetic"
_MIN_TRACK_FRAMES, _MIN_SPEECH_FRAMES = 50, 15


@dataclass(frozen=True)
class TrackedClip:
    clip: Clip
    speech: Speech
    track: FaceTrack

    @property
    def source(self) -> str:
        if self.clip.columns.get("kind", "genuine") != "genuine":
            return SYNTHETIC
        return STUDIO if self.clip.speaker.startswith(("grid", "lombard")) else WILD


def load_tracked_clips(corpus: Corpus, split: str) -> list[TrackedClip]:
    """Return the usable clips of `split`. The train split includes that of `../deepfakes`."""

    def track_clips() -> list[TrackedClip]:
        clips = corpus.read_clips(split)
        if split == "train":
            clips += _read_deepfake_clips(corpus.manifest_path.parent / "../deepfakes/manifest.csv")
        return [tracked for tracked in map_in_parallel(_track_clip, clips) if tracked]

    return corpus.get_or_compute(f"sync-clips/{split}", track_clips)


def select_held_out_speakers(clips: list[TrackedClip]) -> set[str]:
    """Return every seventh Lombard GRID speaker. The dev split has no same-sentence takes."""
    speakers = {tracked.clip.speaker for tracked in clips}
    return set(sorted(name for name in speakers if name.startswith("lombard"))[3::7])


def find_other_takes(clips: list[TrackedClip]) -> list[int]:
    """Return the index of each clip's other take of the same sentence, or its own if none."""
    takes: dict[object, list[int]] = {}
    keys = [(c.clip.speaker, c.clip.words or c.clip.path) for c in clips]
    for index, key in enumerate(keys):
        takes.setdefault(key, []).append(index)
    return [takes[key][takes[key].index(index) - 1] for index, key in enumerate(keys)]


def _read_deepfake_clips(manifest_path: Path) -> list[Clip]:
    """Each clip counts as its own speaker, since that manifest names none."""
    if not manifest_path.exists():
        return []
    rows = [row.cells for row in read_csv(manifest_path, ["path", "split", "kind"])]
    return [
        Clip(manifest_path.parent / row["path"], row["path"], "train", (), row["path"], row)
        for row in rows
        if row["split"] == "train"
    ]


def _track_clip(clip: Clip) -> TrackedClip | None:
    cv2.setNumThreads(1)
    presentation = preprocess_recording(clip.path)
    speech, track = presentation.speech, find_longest_track(presentation)
    if track is None or len(track.visible) < _MIN_TRACK_FRAMES:
        return None
    has_speech = speech.active[track.span].sum() >= _MIN_SPEECH_FRAMES
    return TrackedClip(clip, speech, track) if has_speech else None
