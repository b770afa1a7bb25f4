"""Digit prompts, joined from the recordings in ../shared/digits."""

import csv
from functools import cache

import av
import numpy as np

from talkproof.media.timeline import SAMPLE_RATE, SAMPLES_PER_FRAME
from tests.helpers import SHARED, decode_clip, encode_clip

PROMPT = "4 7 0 9 5 5 8 1"
ARABIC_SPEAKER, ENGLISH_SPEAKER = "arabic-01", "audiomnist-12"
LANGUAGES_TARGET = "talkproof.challenge.language.LANGUAGES"
"""Patch it to offer Arabic, the only language besides English of which there are recordings."""


@cache
def read_digits(speaker):
    """Return the audio of each numeral, without its surrounding silence."""
    manifest = (SHARED / "digits" / "manifest.csv").read_text().splitlines()
    rows = [row for row in csv.DictReader(manifest) if row["speaker"] == speaker]
    resampler = av.AudioResampler("flt", "mono", SAMPLE_RATE)
    with av.open(SHARED / "digits" / rows[0]["path"]) as container:
        frames = [f for frame in container.decode(audio=0) for f in resampler.resample(frame)]
    audio, words = np.concatenate([frame.to_ndarray()[0] for frame in frames]), {}
    for row in rows:
        start, stop = (round(float(row[key]) * SAMPLE_RATE) for key in ("start_s", "end_s"))
        word = audio[start:stop] / np.abs(audio[start:stop]).max()
        first, last = np.flatnonzero(np.abs(word) > 0.04)[[0, -1]]
        words[row["digit"]] = 0.5 * word[first:last]
    return words


def join_digits(speaker, text=PROMPT, pause_s=0.15):
    """Return the audio of the numerals in `text`, and each one's start and end in seconds."""
    parts, spans_s = [np.zeros(SAMPLE_RATE // 4)], []
    for numeral in text.split():
        start_s, word = sum(map(len, parts)) / SAMPLE_RATE, read_digits(speaker)[numeral]
        spans_s.append((start_s, start_s + len(word) / SAMPLE_RATE))
        parts += [word, np.zeros(round(pause_s * SAMPLE_RATE))]
    return np.concatenate([*parts, parts[0]]).astype(np.float32), spans_s


@cache
def encode_digit_clip(face_clip):
    """Return a video of `face_clip`, repeated, with the Arabic speaker saying PROMPT."""
    audio, _ = join_digits(ARABIC_SPEAKER)
    images, _ = decode_clip(face_clip, (240, 192))
    return encode_clip((2 * (images + images[::-1]))[: len(audio) // SAMPLES_PER_FRAME], audio)
