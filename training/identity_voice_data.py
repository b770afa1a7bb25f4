"""The speech of each training speaker, from the corpus and from clips without speaker labels."""

import csv
from collections import defaultdict
from pathlib import Path

import numpy as np
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import squareform

from talkproof.audio.vad import detect_speech
from talkproof.evaluation.manifest import group_by_speaker
from talkproof.identity.bundled import load_bundled_matcher
from talkproof.identity.matcher import Sample
from talkproof.media.recording import decode_audio
from talkproof.media.timeline import SAMPLE_RATE, SAMPLES_PER_FRAME
from talkproof.types import FloatArray
from training.corpus import Corpus

SpeakerSpeech = dict[str, list[FloatArray]]
"""By speaker, the speech of each clip without its pauses."""

VALIDATION_SPEAKERS = tuple(f"lombard-s{number}" for number in (7, 15, 21, 27, 33, 42, 47, 54))
"""No voice model is fitted on them, so they set the thresholds of the bundled models themselves."""
_UNLABELED_DIRECTORIES = ("voices", "deepfakes")
_MAX_CLIP_COUNT = 30
_SAME_SPEAKER_SCORE, _SAME_AUDIO_SCORE = 5, 13  # on the scale of the voice_v1 matcher


def create_voice_sample(speech: FloatArray) -> Sample:
    return Sample(np.empty((0, 112, 112, 3), np.uint8), np.empty((0, 0, 2)), speech)


def decode_speech(path: Path) -> FloatArray:
    audio = decode_audio(path)
    return audio[np.repeat(detect_speech(audio).active, SAMPLES_PER_FRAME)[: len(audio)]]


def _list_unlabeled_clips(corpus: Corpus) -> list[Path]:
    """Return the train clips, genuine ones first, of the optional directories beside the corpus."""
    clips = []
    for name in _UNLABELED_DIRECTORIES:
        directory = corpus.manifest_path.resolve().parents[1] / name
        if (manifest_path := directory / "manifest.csv").is_file():
            rows = csv.DictReader(manifest_path.read_text().splitlines())
            clips += [
                (row["kind"] != "genuine", directory / row["path"])
                for row in rows
                if row["split"] == "train"
            ]
    return [path for _, path in sorted(clips)]


def _cluster_speakers(clips: list[FloatArray]) -> SpeakerSpeech:
    """Label `clips` by agglomerative clustering, and drop repetitions of one recording."""
    if len(clips) < 2:
        return {}
    matcher = load_bundled_matcher("voice", "voice_v1")
    features = [matcher.describe(create_voice_sample(clip)) for clip in clips]
    templates = np.array([matcher.enroll([rows]) for rows in features])
    scores = np.array([matcher.compare(templates, rows) for rows in features])
    scores = (scores + scores.T) / 2
    tree = linkage(squareform(scores.max() - scores, checks=False), "average")
    members = defaultdict(list)
    for index, label in enumerate(fcluster(tree, scores.max() - _SAME_SPEAKER_SCORE, "distance")):
        if (scores[index, members[label]] < _SAME_AUDIO_SCORE).all():
            members[label].append(index)
    return {f"cluster-{label}": [clips[i] for i in indices] for label, indices in members.items()}


def load_speech(corpus: Corpus) -> SpeakerSpeech:
    def decode_speakers() -> SpeakerSpeech:
        labeled = {
            speaker: [decode_speech(clip.path) for clip in clips[:_MAX_CLIP_COUNT]]
            for speaker, clips in group_by_speaker(corpus.read_clips()).items()
        }
        unlabeled = map(decode_speech, _list_unlabeled_clips(corpus))
        return labeled | _cluster_speakers([a for a in unlabeled if len(a) > 1.5 * SAMPLE_RATE])

    return corpus.get_or_compute("speech", decode_speakers)


def concatenate_training_speech(speech: SpeakerSpeech) -> list[FloatArray]:
    """Return 2.5 to 50 s of each speaker who is not held out, with every clip at one level."""
    speakers = []
    for speaker, clips in speech.items():
        # Lombard speakers have two speaking styles, which are in consecutive runs of clips.
        max_length = (50 if speaker.startswith("lombard") else 30) * SAMPLE_RATE
        count = max(1, int((np.cumsum(list(map(len, clips))) <= max_length).sum()))
        start = (len(clips) - count) // 2 if speaker.startswith("lombard") else 0
        selected = [clip / clip.std() for clip in clips[start : start + count] if len(clip)]
        if speaker not in VALIDATION_SPEAKERS and sum(map(len, selected)) >= 2.5 * SAMPLE_RATE:
            speakers.append(np.concatenate(selected).astype(np.float32))
    return speakers
