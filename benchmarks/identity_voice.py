"""Compare the bundled voice matchers on audio alone, across speaking styles and corpora.

The digit recordings are read from `digits/manifest.csv`, beside the corpus's directory.
"""

import csv
from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from time import process_time

import numpy as np

from benchmarks.common import parse_manifest_path, print_table
from talkproof import Matcher
from talkproof.audio.vad import detect_speech
from talkproof.evaluation.manifest import Clip, group_by_speaker, read_manifest
from talkproof.evaluation.metrics import compute_eer
from talkproof.identity.bundled import load_bundled_matcher
from talkproof.identity.scoring import extract_probe
from talkproof.media.recording import decode_audio
from talkproof.media.timeline import SAMPLE_RATE, SAMPLES_PER_FRAME
from talkproof.types import FloatArray
from training.corpus import create_rng
from training.degrade import simulate_room
from training.identity_voice_data import create_voice_sample, decode_speech

Protocol = list[tuple[list[FloatArray], list[FloatArray]]]
"""The enrollment clips and the probes of each speaker."""


def create_lombard_protocols(clips: list[Clip]) -> Iterator[tuple[str, Protocol]]:
    speakers = [
        [[decode_speech(c.path) for c in own if c.path.name[0] == style] for style in "pl"]
        for own in group_by_speaker([c for c in clips if c.speaker.startswith("lombard")]).values()
    ]
    rng = create_rng("benchmark rooms")
    yield "Lombard GRID, plain probes", [(plain[:3], plain[3:]) for plain, _ in speakers]
    yield "The same, Lombard probes", [(plain[:3], raised[3:]) for plain, raised in speakers]
    rooms = [(p[:3], [simulate_room(audio, rng) for audio in p[3:]]) for p, _ in speakers]
    yield "The same, plain probes in a simulated room", rooms


def create_digit_protocols(manifest_path: Path) -> Iterator[tuple[str, Protocol]]:
    """Enroll on six digits, and probe with the other four."""
    corpora, decode_file = defaultdict(lambda: defaultdict(list)), cache(decode_audio)
    for row in csv.DictReader(manifest_path.read_text().splitlines()):
        start, end = (round(float(row[key]) * SAMPLE_RATE) for key in ("start_s", "end_s"))
        audio = decode_file(manifest_path.parent / row["path"])[start:end]
        speech = audio[np.repeat(detect_speech(audio).active, SAMPLES_PER_FRAME)[: len(audio)]]
        corpora[Path(row["path"]).parent.name][row["speaker"]].append(speech)
    for name, speakers in sorted(corpora.items()):
        protocol = [([np.concatenate(d[:6])], [np.concatenate(d[6:])]) for d in speakers.values()]
        yield f"Digits, {name}", protocol


def evaluate_protocol(matcher: Matcher, protocol: Protocol) -> str:
    templates = np.array(
        [matcher.enroll([matcher.describe(create_voice_sample(a)) for a in e]) for e, _ in protocol]
    )
    positives, negatives = [], []
    for index, (_, probes) in enumerate(protocol):
        for audio in probes:
            probe = extract_probe("voice", matcher, [create_voice_sample(audio)])
            scores = probe.compute_scores(templates)
            positives.append(scores[index])
            negatives.extend(np.delete(scores, index))
    positives, negatives = np.array(positives), np.array(negatives)
    return (
        f"{compute_eer(negatives, positives):.1%}; "
        f"{(positives <= np.quantile(negatives, 0.99)).mean():.1%}; "
        f"{(positives < matcher.threshold).sum()}/{len(positives)}; "
        f"{(negatives >= matcher.threshold).sum()}/{len(negatives)}"
    )


def measure_scoring_ms(matcher: Matcher) -> str:
    """Return the median CPU time to describe and score 3 s of audio."""
    sample = create_voice_sample(create_rng("timing").normal(0, 0.1, 3 * SAMPLE_RATE).astype("f4"))
    templates, durations = matcher.enroll([matcher.describe(sample)])[None], []
    for _ in range(15):
        start = process_time()
        extract_probe("voice", matcher, [sample]).compute_scores(templates)
        durations.append(process_time() - start)
    return f"{1000 * np.median(durations):.0f} ms"


def main() -> None:
    manifest_path = parse_manifest_path()
    clips = [clip for clip in read_manifest(manifest_path) if clip.split == "test"]
    protocols = [
        *create_lombard_protocols(clips),
        *create_digit_protocols(manifest_path.resolve().parents[1] / "digits" / "manifest.csv"),
    ]
    matchers = [load_bundled_matcher("voice", s) for s in ("voice", "voice_gmm_ubm", "voice_v1")]
    rows = [[name, *(evaluate_protocol(m, p) for m in matchers)] for name, p in protocols]
    rows.append(["CPU time for 3 s", *map(measure_scoring_ms, matchers)])
    print("Each cell: EER; FNMR at 1% FMR; false non-matches; false matches")
    print_table(["Trials", *(matcher.name for matcher in matchers)], rows)


if __name__ == "__main__":
    main()
