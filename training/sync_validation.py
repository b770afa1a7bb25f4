"""Generate genuine and dubbed trials from the dev split and the held-out train speakers."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from talkproof.attacks.audio import dub_speech, fit_length, warp_time
from talkproof.audio.vad import Speech, detect_speech
from talkproof.evaluation.donors import DonorSelector
from talkproof.evaluation.manifest import read_word_timings
from talkproof.media.timeline import FPS, SAMPLES_PER_FRAME
from talkproof.pad.active_speaker import MIN_SPEECH_FRAMES
from talkproof.pad.sync.agreement import compute_log_ratios
from talkproof.pad.sync.learned import SyncEncoders
from talkproof.types import BoolArray, FloatArray, ImageArray
from training.corpus import Corpus, create_rng
from training.sync_data import (
    TrackedClip,
    find_other_takes,
    load_tracked_clips,
    select_held_out_speakers,
)

GENUINE, OTHER_SENTENCE, SAME_WORDS, OTHER_TAKE = "genuine", "other", "same words", "other take"
_DEV_DURATIONS_S = (3, 5)
_DONOR_COUNT = 4


@dataclass(frozen=True)
class Excerpt:
    condition: str
    mouths: ImageArray
    visible: BoolArray
    speech_variants: list[tuple[str, Speech]]
    """Each trial's kind and its audio features."""


@dataclass(frozen=True)
class Trial:
    condition: str
    kind: str
    log_ratios: FloatArray
    is_scored: BoolArray


def load_excerpts(corpus: Corpus) -> list[Excerpt]:
    def generate_excerpts() -> list[Excerpt]:
        clips = load_tracked_clips(corpus, "train")
        speakers = select_held_out_speakers(clips)
        held_out = [tracked for tracked in clips if tracked.clip.speaker in speakers]
        dev_clips = load_tracked_clips(corpus, "dev")
        return [*generate_wild_excerpts(dev_clips), *generate_studio_excerpts(corpus, held_out)]

    return corpus.get_or_compute("sync-validation", generate_excerpts)


def generate_trials(excerpts: list[Excerpt], encoders: SyncEncoders) -> Iterator[Trial]:
    for excerpt in excerpts:
        video = encoders.encode_video(excerpt.mouths)
        for kind, speech in excerpt.speech_variants:
            if (is_scored := speech.active & excerpt.visible).sum() >= MIN_SPEECH_FRAMES:
                audio = encoders.encode_audio(speech, slice(0, len(video)))
                ratios = compute_log_ratios(video, excerpt.visible, audio, speech.active)
                yield Trial(excerpt.condition, kind, ratios[is_scored], is_scored)


def generate_wild_excerpts(clips: list[TrackedClip]) -> Iterator[Excerpt]:
    """With no transcript to splice from, the same words are the true audio warped in time."""
    rng = create_rng("wild excerpts")
    for tracked in clips:
        source, frame_count = tracked.clip.name.split("/")[0], len(tracked.track.visible)
        donors = [c for c in clips if c.clip.name.startswith(source) and c is not tracked]
        for duration_s in _DEV_DURATIONS_S:
            length = duration_s * FPS
            for row in range(0, frame_count - round(0.8 * length) + 1, length):
                rows = slice(row, min(row + length, frame_count))
                speech = _slice_speech(tracked, rows)
                if speech.active.sum() < MIN_SPEECH_FRAMES:
                    continue
                dubs = [(SAME_WORDS, _warp_speech(speech, rng))]
                for donor in rng.choice(donors, _DONOR_COUNT):
                    start = rng.integers(max(1, len(donor.track.visible) - length))
                    if (voice := _slice_speech(donor, slice(start, start + length))).active.any():
                        dubs.append((OTHER_SENTENCE, dub_speech(voice, speech)))
                yield _create_excerpt(f"{source}, {duration_s} s", tracked, rows, speech, dubs)


def generate_studio_excerpts(corpus: Corpus, clips: list[TrackedClip]) -> Iterator[Excerpt]:
    """The same words are spliced from another speaker's clips."""
    rng = create_rng("studio excerpts")
    durations_s = {c.clip: np.ptp(c.speech.span_s) for c in clips}
    speakers = {clip.path: clip.speaker for clip in corpus.read_clips()}
    selector = DonorSelector(durations_s, read_word_timings(corpus.manifest_path), speakers)
    for tracked, other_index in zip(clips, find_other_takes(clips), strict=True):
        clip, rows = tracked.clip, slice(0, len(tracked.track.visible))
        donors = {
            OTHER_SENTENCE: selector.select_other_sentence(clip, durations_s[clip], rng)[:2],
            SAME_WORDS: selector.select_same_sentence(clip, rng)[:2],
        }
        voices = [(kind, donor.load_speech()) for kind in donors for donor in donors[kind]]
        if clips[other_index] is not tracked:
            voices.append((OTHER_TAKE, clips[other_index].speech))
        speech = _slice_speech(tracked, rows)
        dubs = [(kind, dub_speech(voice, speech)) for kind, voice in voices]
        yield _create_excerpt(clip.name.split("/")[0], tracked, rows, speech, dubs)


def _create_excerpt(
    condition: str,
    tracked: TrackedClip,
    rows: slice,
    speech: Speech,
    dubs: list[tuple[str, FloatArray]],
) -> Excerpt:
    variants = [(GENUINE, speech), *((kind, detect_speech(audio)) for kind, audio in dubs)]
    # Dropping the samples keeps the cache small.
    variants = [(kind, replace(s, samples=np.empty(0, np.float32))) for kind, s in variants]
    return Excerpt(condition, tracked.track.mouths[rows], tracked.track.visible[rows], variants)


def _slice_speech(tracked: TrackedClip, rows: slice) -> Speech:
    audio = tracked.speech.samples[(tracked.track.start + rows.start) * SAMPLES_PER_FRAME :]
    return detect_speech(fit_length(audio, (rows.stop - rows.start) * SAMPLES_PER_FRAME))


def _warp_speech(speech: Speech, rng: np.random.Generator) -> FloatArray:
    """Add the timing error of someone who speaks along with a video: up to 100 ms."""
    times = np.arange(len(speech.active) + 1.0)
    errors = rng.uniform(1.5, 2.5) * np.sin(
        2 * np.pi * (times / rng.uniform(18, 45) + rng.random())
    )
    return warp_time(speech.samples, times / FPS, (times + errors) / FPS)
