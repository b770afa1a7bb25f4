"""Evaluate phrase verification on GRID's test speakers, spliced prompts and synthetic voices.

For the synthetic voices: pip install piper-tts
"""

import random
import tempfile
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download
from scipy.signal import resample_poly

from benchmarks.common import (
    GRID_GRAMMAR,
    parse_manifest_path,
    print_table,
    run_verification_pipeline,
)
from talkproof import Grammar, Verifier
from talkproof.attacks.splicing import splice_clips
from talkproof.audio.vad import detect_speech
from talkproof.challenge.grammar import DEFAULT_GRAMMAR
from talkproof.challenge.phrase_verification import Prompt, transcribe_response
from talkproof.evaluation.manifest import Clip, read_manifest, read_word_timings
from talkproof.media.recording import decode_audio
from talkproof.media.timeline import SAMPLE_RATE
from talkproof.results import CueResult
from talkproof.types import FloatArray
from training.degrade import simulate_room

Utterance = tuple[str, FloatArray]
"""A phrase and its audio."""
_PIPER_REPOSITORY = "rhasspy/piper-voices"
_PIPER_VOICES = ["en_US/ljspeech/medium", "en_US/john/medium", "en_GB/cori/high"]
_RANDOM_PROMPTS_PER_UTTERANCE = 10_000
_rng = random.Random(0)


def sample_phrase(grammar: Grammar) -> str:
    return " ".join(map(_rng.choice, grammar.slots))


def evaluate_recognition(grammar: Grammar, utterances: list[Utterance]) -> list[str]:
    """Return table cells with the pass rates against the correct prompt and random prompts."""
    transcripts = [
        transcribe_response(detect_speech(audio), Prompt(text, grammar))
        for text, audio in utterances
    ]
    correct_count = sum(transcript.matches_prompt for transcript in transcripts)
    false_accepts = [
        replace(transcript, prompt=Prompt(sample_phrase(grammar), grammar)).matches_prompt
        for transcript in transcripts
        for _ in range(_RANDOM_PROMPTS_PER_UTTERANCE)
    ]
    return [
        f"{correct_count}/{len(transcripts)}",
        f"{np.mean(false_accepts):.3%} ({sum(false_accepts)}/{len(false_accepts)})",
    ]


def synthesize_utterances() -> list[Utterance]:
    """Return 20 phrases in each Piper voice, with half a second of silence at both ends."""
    from piper import PiperVoice

    utterances = []
    for name in _PIPER_VOICES:
        filename = f"en/{name}/{name.replace('/', '-')}.onnx"
        hf_hub_download(_PIPER_REPOSITORY, f"{filename}.json")
        voice = PiperVoice.load(hf_hub_download(_PIPER_REPOSITORY, filename))
        for text in (sample_phrase(DEFAULT_GRAMMAR) for _ in range(20)):
            audio = np.concatenate([chunk.audio_float_array for chunk in voice.synthesize(text)])
            audio = resample_poly(audio, SAMPLE_RATE, voice.config.sample_rate)
            utterances.append((text, np.pad(audio, SAMPLE_RATE // 2)))
    return utterances


def passes_continuity(cues: dict[str, CueResult]) -> bool:
    return "continuity" in cues and cues["continuity"].passed


def evaluate_splicing(manifest_path: Path, clips: list[Clip], attack_count: int = 60) -> None:
    """Verify prompts that are spliced from the enrolled speaker's own recorded words."""
    segments, accepted_count, continuous_count = defaultdict(list), 0, 0
    for word in read_word_timings(manifest_path):
        segments[word.word].append((word.path, word.start_s, word.end_s))
    with (
        tempfile.TemporaryDirectory() as home,
        Verifier(home, matchers="builtin", grammar=GRID_GRAMMAR) as verifier,
    ):
        verifier.enroll("s1", [clip.path for clip in clips if clip.speaker == "grid-s1"][:12])
        templates = verifier.store.people.get_templates("s1")
        for text in (sample_phrase(GRID_GRAMMAR) for _ in range(attack_count)):
            verifier.store.people.add_person("s1", templates, replace=True)  # resets the lock-out
            video = splice_clips([_rng.choice(segments[word]) for word in text.split()])
            challenge = verifier.store.challenges.issue_challenge("s1", text)
            result = verifier.verify("s1", video, challenge=challenge.id)
            accepted_count += result.accepted
            continuous_count += passes_continuity(result.cues)
    print(
        f"Spliced prompts: {accepted_count}/{attack_count} accepted, "
        f"{continuous_count} passed continuity"
    )


def main() -> None:
    clips = read_manifest(manifest_path := parse_manifest_path())
    texts = {clip.path: " ".join(clip.words) for clip in clips if clip.split == "test"}
    texts = {path: text for path, text in texts.items() if text in GRID_GRAMMAR}
    recorded = [(text, decode_audio(path)) for path, text in texts.items()]
    synthetic, rng = synthesize_utterances(), np.random.default_rng(0)
    degraded = [(text, simulate_room(audio, rng)) for text, audio in synthetic]
    rows = [
        ["GRID's grammar, its test speakers", *evaluate_recognition(GRID_GRAMMAR, recorded)],
        ["Default grammar, synthetic voices", *evaluate_recognition(DEFAULT_GRAMMAR, synthetic)],
        ["The same, in noisy rooms", *evaluate_recognition(DEFAULT_GRAMMAR, degraded)],
    ]
    print_table(["Speech", "Right prompts passed", "Random prompts passed"], rows)
    duration_s = np.median([len(audio) for _, audio in synthetic]) / SAMPLE_RATE - 1
    print(f"Synthetic prompts last {duration_s:.1f} s")
    continuous_count = sum(
        passes_continuity(run_verification_pipeline(path, Prompt(text, GRID_GRAMMAR)).cues)
        for path, text in texts.items()
    )
    print(f"Uncut test clips that pass continuity: {continuous_count}/{len(texts)}")
    evaluate_splicing(manifest_path, clips)


if __name__ == "__main__":
    main()
