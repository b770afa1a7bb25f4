"""Owners' prompted logins under simulated capture conditions, through the whole decision.

Each speaker with a transcribed clip and two others is enrolled on up to five of those others.
"""

import argparse
import io
import tempfile
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from pathlib import Path

import cv2
import numpy as np

from benchmarks.common import GRID_GRAMMAR, print_table
from talkproof import ChallengeRules, Verifier, VerifyResult
from talkproof.attacks.audio import delay_audio, fit_length
from talkproof.attacks.photos import add_sensor_noise, decode_images
from talkproof.audio.vad import detect_speech
from talkproof.evaluation.manifest import Clip, group_by_speaker, read_manifest, select_split
from talkproof.face.landmarks import OUTER_LIPS
from talkproof.media.encoder import write_mp4
from talkproof.media.recording import decode_audio
from talkproof.media.timeline import FPS, SAMPLE_RATE
from talkproof.pipeline.preprocessing import preprocess_recording
from talkproof.types import FloatArray, ImageArray
from training.corpus import create_rng, map_in_parallel
from training.degrade import add_noise


@dataclass(frozen=True)
class Login:
    frames: list[tuple[float, ImageArray]]
    audio: FloatArray
    event_s: float
    """A random time within the speech."""
    lips: FloatArray
    background: FloatArray
    """Another speaker's audio."""
    rng: np.random.Generator

    def map_images(self, function: Callable[[float, ImageArray], ImageArray]) -> "Login":
        return replace(self, frames=[(t, function(t, image)) for t, image in self.frames])

    def select_frames(self, predicate: Callable[[float], bool]) -> "Login":
        return replace(self, frames=[(t, image) for t, image in self.frames if predicate(t)])


def scale_image(image: ImageArray, gain: float) -> ImageArray:
    return cv2.convertScaleAbs(image, alpha=gain)


def delay_headset(login: Login) -> Login:
    return replace(login, audio=delay_audio(login.audio, login.rng.uniform(0.2, 0.35)))


def step_exposure(login: Login) -> Login:
    gain = login.rng.choice([0.7, 0.8, 0.9, 1.1, 1.2])
    return login.map_images(lambda t, image: scale_image(image, gain if t > login.event_s else 1))


def dim_light(login: Login) -> Login:
    dimmed = login.map_images(lambda _, image: scale_image(image, 0.3))
    return replace(login, frames=list(add_sensor_noise(dimmed.frames, 0, 3)))


def add_background_speech(login: Login) -> Login:
    """The owner waits for two seconds, and another voice is 20 to 25 dB lower throughout."""
    audio = delay_audio(login.audio, 2)
    gain = login.audio.std() / login.background.std() * 10 ** (-login.rng.uniform(20, 25) / 20)
    waiting = [(index / FPS, login.frames[0][1]) for index in range(2 * FPS)]
    frames = waiting + [(t + 2, image) for t, image in login.frames]
    return replace(
        login, frames=frames, audio=audio + gain * np.resize(login.background, len(audio))
    )


def freeze_frames(login: Login) -> Login:
    frozen = next(image for t, image in login.frames if t >= login.event_s)
    return login.map_images(lambda t, image: frozen if 0 <= t - login.event_s < 0.5 else image)


def cover_mouth(login: Login) -> Login:
    center, width = login.lips.mean(axis=0), np.ptp(login.lips[:, 0])
    low, high = ((center + width * np.array(d)).astype(int) for d in ([-0.8, -0.45], [0.8, 1.5]))
    color = [(30, 30, 30), (200, 150, 120), (170, 200, 230)][login.rng.integers(3)]
    return login.map_images(lambda _, image: cv2.rectangle(image.copy(), low, high, color, -1))


def clip_audio(login: Login) -> Login:
    return replace(login, audio=(login.audio * 12 / np.abs(login.audio).max()).clip(-0.9, 0.9))


CONDITIONS: dict[str, Callable[[Login], Login]] = {
    "Clean": lambda login: login,
    "Audio 200 to 350 ms late": delay_headset,
    "An exposure step of 10 to 30%": step_exposure,
    "Dim light, with sensor noise": dim_light,
    "Background speech 20 to 25 dB down": add_background_speech,
    "Upside down": lambda login: login.map_images(lambda _, image: image[::-1, ::-1]),
    "320 ms of dropped frames": lambda x: x.select_frames(lambda t: not 0 < t - x.event_s <= 0.32),
    "Frozen for 500 ms": freeze_frames,
    "6 frames per second": lambda login: login.select_frames(lambda t: round(t * FPS) % 4 == 0),
    "Overexposed": lambda login: login.map_images(lambda _, image: scale_image(image, 2.2)),
    "Covered mouth": cover_mouth,
    "Clipped audio": clip_audio,
    "Noise 5 dB down": lambda login: replace(login, audio=add_noise(login.audio, login.rng, 5)),
}


def load_login(clip: Clip, background_path: Path) -> Login:
    presentation, rng = preprocess_recording(clip.path), create_rng("login", clip.name)
    start_s, end_s = detect_speech(presentation.audio).span_s
    lips = np.median(presentation.tracks[0].points[:][:, OUTER_LIPS, :2], axis=0)
    frames, event_s = list(decode_images(clip.path)), rng.uniform(start_s + 0.2, end_s - 0.5)
    audio = fit_length(presentation.audio, round((frames[-1][0] + 1 / FPS) * SAMPLE_RATE))
    return Login(frames, audio, event_s, lips, decode_audio(background_path), rng)


def run_logins(
    conditions: list[str], probe: Clip, enrollment_clips: list[Clip], background_path: Path
) -> list[tuple[str, VerifyResult]]:
    """Return the result under each condition, or none if the speaker could not be enrolled."""
    options = {"grammar": GRID_GRAMMAR, "rules": ChallengeRules(most_unpassed=100)}
    prompt_source, login = partial(" ".join, probe.words), load_login(probe, background_path)
    results = []
    with (
        tempfile.TemporaryDirectory() as home,
        Verifier(home, matchers="builtin", prompt_source=prompt_source, **options) as verifier,
    ):
        is_enrolled = verifier.enroll("owner", [clip.path for clip in enrollment_clips]).passed
        for name in conditions if is_enrolled else []:
            degraded, file = CONDITIONS[name](login), io.BytesIO()
            write_mp4(file, degraded.frames, degraded.audio, crf=23)
            challenge = verifier.challenge("owner")
            results.append(
                (name, verifier.verify("owner", file.getvalue(), challenge=challenge.id))
            )
    return results


def select_trials(
    clips: list[Clip], probes_per_speaker: int
) -> list[tuple[Clip, list[Clip], Path]]:
    """Return each probe, its enrollment clips of other sentences, and a background recording."""
    trials = []
    for speaker, own in group_by_speaker(clips).items():
        background = next(clip for clip in clips if clip.speaker != speaker and clip.words)
        probes = [clip for clip in own if " ".join(clip.words) in GRID_GRAMMAR]
        for probe in create_rng("probes", speaker).permutation(probes)[:probes_per_speaker]:
            if len(others := [clip for clip in own if clip.words != probe.words]) >= 2:
                trials.append((probe, others[:5], background.path))
    return trials


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("manifest", type=Path)
    parser.add_argument("--split", default="test")
    parser.add_argument("--probes", type=int, default=4, help="per speaker")
    arguments = parser.parse_args()
    trials = select_trials(
        select_split(read_manifest(arguments.manifest), arguments.split), arguments.probes
    )
    outputs = map_in_parallel(partial(run_logins, list(CONDITIONS)), *zip(*trials, strict=True))
    print(f"{len(trials)} logins, of which {outputs.count([])} could not be enrolled")
    rows = []
    for condition in CONDITIONS:
        results = [result for name, result in chain(*outputs) if name == condition]
        verdicts = Counter(result.verdict for result in results)
        reasons = Counter(result.reason for result in results if result.reason).most_common(3)
        counts = (verdicts[verdict] for verdict in ("accept", "inconclusive", "reject"))
        rows.append([condition, *counts, ", ".join(f"`{r}` {count}" for r, count in reasons)])
    print_table(["Condition", "Accepted", "Inconclusive", "Rejected", "Commonest reasons"], rows)


if __name__ == "__main__":
    main()
