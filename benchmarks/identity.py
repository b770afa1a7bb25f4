"""Compare the built-in matchers and dlib's face model on the test speakers, under degradations.

For dlib: pip install dlib-bin face_recognition_models
"""

from collections.abc import Sequence
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from benchmarks.common import parse_manifest_path, print_table, run_verification_pipeline
from talkproof import Matcher, Sample
from talkproof.attacks.photos import decode_images
from talkproof.evaluation.manifest import Clip, group_by_speaker, read_manifest
from talkproof.evaluation.metrics import compute_eer
from talkproof.evaluation.protocol import create_all_trials
from talkproof.identity.bundled import load_bundled_matcher
from talkproof.identity.scoring import Probe, extract_probe
from talkproof.media.recording import Source
from talkproof.pipeline.preprocessing import preprocess_recording
from talkproof.types import FloatArray
from training.corpus import create_rng, get_clip_id
from training.degrade import Camera, FrameList, Lighting, add_noise, add_reverberation
from training.identity_voice_data import decode_speech

_ORIGINAL = "as recorded"
_MAX_CLIPS_PER_SPEAKER = 6
ConditionSamples = dict[tuple[str, str | None], list[Sample]]
"""Keyed by the condition's name and the modality that it degrades, if any."""


class DlibFace:
    """A third-party matcher that implements the public Matcher protocol."""

    name, threshold, spread = "dlib-resnet", -0.6, 0.1

    def __init__(self) -> None:
        import dlib

        directory = Path(find_spec("face_recognition_models").origin).with_name("models")
        self._box = dlib.rectangle(14, 26, 98, 110)
        self._predict_landmarks = dlib.shape_predictor(
            str(directory / "shape_predictor_5_face_landmarks.dat")
        )
        self._network = dlib.face_recognition_model_v1(
            str(directory / "dlib_face_recognition_resnet_model_v1.dat")
        )

    def describe(self, sample: Sample) -> FloatArray:
        embeddings = [
            self._network.compute_face_descriptor(image, self._predict_landmarks(image, self._box))
            for image in sample.portraits[::2]
        ]
        return np.array(embeddings)

    def enroll(self, descriptions: Sequence[FloatArray]) -> FloatArray:
        return np.concatenate(descriptions).mean(axis=0)

    def compare(self, templates: FloatArray, description: FloatArray) -> FloatArray:
        return -np.linalg.norm(templates - description.mean(axis=0), axis=1)


def extract_samples(source: Source) -> list[Sample]:
    """Return the matchers' input, which is empty if no face speaks."""
    output = run_verification_pipeline(source)
    return list(output.presentation.get_samples()) if output.selection else []


def simulate_conditions(clip: Clip, other_clip: Clip) -> ConditionSamples:
    """`other_clip` supplies the background speech."""
    rng, presentation = create_rng("conditions", get_clip_id(clip)), preprocess_recording(clip.path)
    frames, lighting = list(decode_images(clip.path)), Lighting(rng)
    face_px, samples = presentation.tracks[0].box[2], extract_samples(clip.path)

    def record_samples(frames: FrameList, **camera_options: float) -> list[Sample]:
        camera = replace(Camera.create_ideal(), **{"max_face_px": 130, **camera_options})
        return extract_samples(camera.record_video(frames, presentation.audio, face_px, 0))

    def add_background_speech(audio: FloatArray) -> FloatArray:
        background = np.resize(decode_speech(other_clip.path), len(audio))
        return audio + 0.1 * background * audio.std() / background.std()

    relit_frames = [(time_s, lighting.transform_image(image)) for time_s, image in frames]
    return {
        (_ORIGINAL, None): samples,
        ("other light and angle", "face"): record_samples(relit_frames),
        ("dim light, gain 0.3", "face"): record_samples(frames, gain=0.3, noise_std=2),
        ("face 50 pixels wide", "face"): record_samples(frames, max_face_px=50),
        ("compressed, CRF 35", "face"): record_samples(frames, crf=35),
        ("background speech 20 dB down", "voice"): [
            replace(sample, sound=add_background_speech(sample.sound)) for sample in samples
        ],
        ("noise 15 dB down", "voice"): [
            replace(sample, sound=add_noise(sample.sound, rng, 15)) for sample in samples
        ],
        ("reverberation of 0.5 s", "voice"): [
            replace(sample, sound=add_reverberation(sample.sound, rng, 0.5, 6))
            for sample in samples
        ],
    }


def score_leave_one_out(
    matcher: Matcher, enrollments: dict[Clip, Probe], probes: dict[Clip, Probe]
) -> tuple[FloatArray, FloatArray]:
    """Return the non-target and the target scores. A clip that has no probe scores -inf."""
    trials = create_all_trials(list(enrollments))
    templates = [matcher.enroll([enrollments[c].features for c in m.clips]) for m in trials.models]
    scores = np.full(len(trials.pairs), -np.inf)
    for row, (model_index, probe_index) in enumerate(trials.pairs):
        if probe := probes.get(trials.probes[probe_index]):
            scores[row] = probe.compute_scores(templates[model_index][None])[0]
    return scores[~trials.is_target], scores[trials.is_target]


def evaluate_matcher(
    modality: str, matcher: Matcher, samples: dict[Clip, ConditionSamples]
) -> dict[str, str]:
    """Return a table cell for each condition. It is empty if `modality` is not affected."""
    cells, enrollments = {}, {}
    for key in next(iter(samples.values())):
        condition, degraded_modality = key
        cells[condition] = ""
        if degraded_modality in (None, modality):
            probes = {
                c: extract_probe(modality, matcher, s[key]) for c, s in samples.items() if s[key]
            }
            enrollments = probes if condition == _ORIGINAL else enrollments
            negatives, positives = score_leave_one_out(matcher, enrollments, probes)
            cells[condition] = (
                f"{compute_eer(negatives, positives):.1%}; "
                f"{(positives < matcher.threshold).sum()}/{len(positives)}; "
                f"{(negatives >= matcher.threshold).sum()}/{len(negatives)}"
            )
    return cells


def compare_matchers(clips: list[Clip]) -> None:
    stems = [("face", "face"), ("face", "face_v1"), ("voice", "voice"), ("voice", "voice_v1")]
    matchers = [(modality, load_bundled_matcher(modality, stem)) for modality, stem in stems]
    matchers += [("face", DlibFace())] if find_spec("dlib") else []
    samples = {
        clip: simulate_conditions(clip, clips[index - len(clips) // 2])
        for index, clip in enumerate(clips)
    }
    columns = [evaluate_matcher(modality, matcher, samples) for modality, matcher in matchers]
    rows = [[condition, *(column[condition] for column in columns)] for condition in columns[0]]
    print("Each cell: EER; false non-matches; false matches")
    print_table(["Probe", *(matcher.name for _, matcher in matchers)], rows)


def compare_joint_decisions(samples: dict[Clip, list[Sample]]) -> None:
    """Print the matches of each matcher, and of both together, on clips as recorded."""
    rows = []
    for label, suffix in (("current", ""), ("0.1.0", "_v1")):
        is_match = []
        for modality in ("face", "voice"):
            matcher = load_bundled_matcher(modality, modality + suffix)
            probes = {c: extract_probe(modality, matcher, s) for c, s in samples.items() if s}
            scores = score_leave_one_out(matcher, probes, probes)
            is_match.append([values >= matcher.threshold for values in scores])
        for kind, face, voice in zip(("impostors", "owners"), *is_match, strict=True):
            rows.append([label, kind, len(face), face.sum(), voice.sum(), (face & voice).sum()])
    print_table(["Matchers", "Trials", "Count", "Face matches", "Voice matches", "Both"], rows)


def select_test_clips(manifest_path: Path) -> list[Clip]:
    clips = [c for c in read_manifest(manifest_path) if c.split == "test"]
    speakers = group_by_speaker([clip for clip in clips if "anon" not in clip.speaker]).values()
    return [clip for own in speakers for clip in own[:: -(-len(own) // _MAX_CLIPS_PER_SPEAKER)]]


def main() -> None:
    clips = select_test_clips(parse_manifest_path())
    # A head-mounted camera's picture is not representative of the simulated cameras.
    compare_matchers([clip for clip in clips if not clip.speaker.startswith("lombard")])
    compare_joint_decisions({clip: extract_samples(clip.path) for clip in clips})


if __name__ == "__main__":
    main()
