"""Evaluate digit prompts in each language, joined from recordings of single digits.

Besides the manifest's speakers it uses those of Debian's packages in `_PACKAGED_VOICES` that are
installed, and espeak-ng if it is on the PATH.
"""

import argparse
import csv
import io
import shutil
import subprocess
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from unittest import mock

import av
import numpy as np

from benchmarks.common import print_table
from talkproof import Grammar
from talkproof.audio.asr.lexicon import DIGIT_WORDS
from talkproof.audio.asr.sphinx import SphinxRecognizer
from talkproof.audio.vad import detect_speech
from talkproof.challenge import phrase_verification
from talkproof.challenge.language import DIGIT_GRAMMAR, LANGUAGES, select_grammar
from talkproof.challenge.phrase_verification import Prompt, Transcript, transcribe_response
from talkproof.media.timeline import SAMPLE_RATE
from talkproof.types import FloatArray
from training.degrade import simulate_room

_PACKAGED_VOICES = {
    # asterisk-core-sounds-{es,fr,it,ru}-g722, and asterisk-prompt-{es-co,fr-armelle,it-menardi-wav}
    "asterisk/sounds/{}/digits/DIGIT.g722": {
        "es_MX_f_Allison": "es",
        "fr_CA_f_June": "fr",
        "it_IT_m_Carlo": "it",
        "ru_RU_f_IvrvoiceRU": "ru",
    },
    "asterisk/sounds/{}/digits/DIGIT.gsm": {"es": "es", "fr": "fr"},
    "asterisk/sounds/{}/digits/DIGIT.wav": {"it_IT_f_Menardi": "it"},
    # tuxpaint-stamps-default
    "tuxpaint/stamps/symbols/math/DIGIT_{}.ogg": {
        name: name[-2:] for name in ("de", "es", "fr", "nl", "pt", "desc_fr", "desc_ru")
    },
}
_ENGLISH_GRAMMAR = Grammar((tuple(forms[0] for forms in DIGIT_WORDS["en"]),) * 8)
_ESPEAK_VARIANTS = ("m1", "m3", "m7", "f2", "f3", "f4")
_RANDOM_PROMPTS_PER_UTTERANCE = 2000
_TOLERANCE_S = 0.1


@dataclass(frozen=True)
class Utterance:
    digits: list[int]
    audio: FloatArray
    spans_s: list[tuple[float, float]]
    """Of each word, if known."""


def read_audio(file: Path | io.BytesIO) -> FloatArray:
    """Decode any audio file, including headerless G.722 and GSM, to 16 kHz."""
    raw_format = {".g722": "g722", ".gsm": "gsm"}.get(getattr(file, "suffix", ""))
    resampler = av.AudioResampler("flt", "mono", SAMPLE_RATE)
    with av.open(file, format=raw_format) as container:
        frames = [*container.decode(audio=0), None]
    return np.concatenate(
        [f.to_ndarray()[0] for frame in frames for f in resampler.resample(frame)]
    )


def apply_opus(audio: FloatArray) -> FloatArray:
    """Encode and decode at 32 kbit/s, as a browser's recording is."""
    with av.open(file := io.BytesIO(), "w", "ogg") as container:
        stream = container.add_stream("libopus", SAMPLE_RATE, layout="mono", bit_rate=32_000)
        samples = (audio * (0.5 / np.abs(audio).max())).astype(np.float32)
        frame = av.AudioFrame.from_ndarray(samples[None], "flt", "mono")
        frame.sample_rate, frame.pts = SAMPLE_RATE, 0
        container.mux(stream.encode(frame) + stream.encode())
    return read_audio(io.BytesIO(file.getvalue()))


def trim_silence(audio: FloatArray) -> FloatArray:
    hop = SAMPLE_RATE // 100
    power = (audio[: len(audio) // hop * hop].reshape(-1, hop) ** 2).mean(axis=1)
    threshold = max(power.max() / 1500, min(6 * np.percentile(power, 10), power.max() / 60))
    indices = np.flatnonzero(power > threshold)
    return audio[indices[0] * hop : (indices[-1] + 1) * hop]


def read_speakers(manifest_path: Path, root: Path) -> dict[tuple[str, str], list[list[FloatArray]]]:
    """Return each speaker's ten digits, grouped by language and source."""
    groups, read_once = defaultdict(lambda: defaultdict(list)), cache(read_audio)
    for row in csv.DictReader(manifest_path.read_text().splitlines()):
        start, stop = (round(float(row[key]) * SAMPLE_RATE) for key in ("start_s", "end_s"))
        audio = read_once(manifest_path.parent / row["path"])[start:stop]
        groups[row["language"], Path(row["path"]).parts[0]][row["speaker"]].append(audio)
    for pattern, languages in _PACKAGED_VOICES.items():
        for name, language in languages.items():
            paths = [root / pattern.format(name).replace("DIGIT", str(d)) for d in range(10)]
            if all(path.is_file() for path in paths):
                groups[language, "Debian"][paths[0]] = [read_audio(path) for path in paths]
    return {key: list(speakers.values()) for key, speakers in sorted(groups.items())}


def join_digits(words: list[FloatArray], rng: np.random.Generator, count: int = 8) -> Utterance:
    """Join random digits at one pace, from no pauses to pauses of about 0.4 s."""
    digits, pause_s = rng.integers(10, size=count).tolist(), rng.uniform(0, 0.4)
    parts, spans_s = [np.zeros(SAMPLE_RATE // 2)], []
    for digit in digits:
        start_s, word = sum(map(len, parts)) / SAMPLE_RATE, trim_silence(words[digit])
        spans_s.append((start_s, start_s + len(word) / SAMPLE_RATE))
        parts += [word, np.zeros(round(pause_s * rng.uniform(0.5, 1.5) * SAMPLE_RATE))]
    return Utterance(digits, np.concatenate([*parts, parts[0]]), spans_s)


def synthesize_utterances(language: str, rng: np.random.Generator) -> Iterator[Utterance]:
    for variant in _ESPEAK_VARIANTS:
        digits = rng.integers(10, size=8).tolist()
        text = ", ".join(DIGIT_WORDS[language][digit][0] for digit in digits)
        command = ["espeak-ng", "-v", f"{language}+{variant}", "-s", "140", "--stdout", text]
        audio = read_audio(io.BytesIO(subprocess.check_output(command)))
        yield Utterance(digits, np.pad(audio, SAMPLE_RATE // 2), [])


def transcribe_utterance(utterance: Utterance, language: str) -> Transcript:
    """The prompt is the first eight digits."""
    grammar = select_grammar(language, _ENGLISH_GRAMMAR)
    text = " ".join(grammar.slots[0][digit] for digit in utterance.digits[:8])
    speech = detect_speech(apply_opus(utterance.audio))
    prompt = Prompt(text, grammar, language)
    return transcribe_response(speech, prompt) if speech.active.any() else Transcript(prompt, [], 0)


def format_count(outcomes: list[bool]) -> str:
    return f"{sum(outcomes)}/{len(outcomes)}" if outcomes else ""


def evaluate_group(
    language: str, utterances: list[Utterance], rng: np.random.Generator, with_rooms: bool = True
) -> list[str]:
    """Return table cells: passes in quiet and in rooms, random passes, and timing."""
    transcripts = [transcribe_utterance(utterance, language) for utterance in utterances]
    degraded = [replace(u, audio=simulate_room(u.audio, rng)) for u in utterances if with_rooms]
    prompt = transcripts[0].prompt
    shape = _RANDOM_PROMPTS_PER_UTTERANCE, len(DIGIT_GRAMMAR.slots)
    random_passes = [
        replace(transcript, prompt=replace(prompt, text=" ".join(words))).matches_prompt
        for transcript in transcripts
        for words in rng.choice(prompt.grammar.slots[0], shape).tolist()
    ]
    timings = [
        abs(actual_s - expected_s) <= _TOLERANCE_S
        for transcript, utterance in zip(transcripts, utterances, strict=True)
        for word, span_s in zip(transcript.words, utterance.spans_s, strict=False)
        for actual_s, expected_s in zip((word.start_s, word.end_s), span_s, strict=True)
    ]
    return [
        format_count([transcript.matches_prompt for transcript in transcripts]),
        format_count([transcribe_utterance(u, language).matches_prompt for u in degraded]),
        format_count(random_passes),
        f"{np.mean(timings):.0%}" if timings else "",
    ]


def generate_rows(groups: dict[tuple[str, str], list[list[FloatArray]]]) -> Iterator[list[object]]:
    for (language, source), speakers in groups.items():
        rng = np.random.default_rng(0)
        prompt_count = min(4, -(-24 // len(speakers)))
        utterances = [join_digits(words, rng) for words in speakers for _ in range(prompt_count)]
        cells = evaluate_group(language, utterances, np.random.default_rng(1))
        yield [language, source, len(speakers), *cells]
        if language == "en":
            recognizer = SphinxRecognizer()
            with mock.patch.object(phrase_verification, "load_recognizer", return_value=recognizer):
                cells = evaluate_group(language, utterances, np.random.default_rng(1))
            yield [language, f"{source}, with PocketSphinx", len(speakers), *cells]
    for language in LANGUAGES if shutil.which("espeak-ng") else ():
        utterances = list(synthesize_utterances(language, rng := np.random.default_rng(0)))
        cells = evaluate_group(language, utterances, rng, with_rooms=False)
        yield [language, "espeak-ng", len(utterances), *cells]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("manifest", type=Path, help="path,language,speaker,digit,start_s,end_s")
    parser.add_argument("--share-directory", type=Path, default=Path("/usr/share"))
    arguments = parser.parse_args()
    groups = read_speakers(arguments.manifest, arguments.share_directory)
    header = ["Language", "Source", "Voices", "Passed", "In noisy rooms", "Random prompts passed"]
    print_table([*header, "Word edges within 100 ms"], generate_rows(groups))
    rng = np.random.default_rng(0)
    recitals = [
        transcribe_utterance(join_digits(speakers[0], rng, count), language).matches_prompt
        for (language, _), speakers in groups.items()
        for count in (16, 20)
    ]
    print(f"16 or 20 digits that start with the prompt: {format_count(recitals)} passed")


if __name__ == "__main__":
    main()
