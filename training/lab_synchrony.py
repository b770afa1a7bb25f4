"""Fit the trained parts of the baseline synchrony methods, and set each method's threshold."""

import json
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np
from sklearn.decomposition import PCA

from talkproof.attacks.audio import dub_speech
from talkproof.audio.vad import Speech, detect_speech
from talkproof.baselines.sync_features import extract_pixels, remove_trend
from talkproof.baselines.synchrony import (
    MODEL_FILE,
    ModelArrays,
    create_measure,
    create_method_specs,
)
from talkproof.evaluation.donors import DonorSelector
from talkproof.evaluation.manifest import group_by_speaker
from talkproof.evaluation.metrics import compute_eer, compute_eer_threshold
from talkproof.face.track import FaceTrack
from talkproof.media.recording import decode_audio
from talkproof.pad.sync.eveno import ShiftMeasure
from talkproof.pad.sync.methods import BASELINE_THRESHOLDS_FILE
from talkproof.pipeline.preprocessing import preprocess_recording
from training.corpus import FOLD_COUNT, Corpus, create_rng, find_longest_track, get_clip_id

_MAX_CLIPS_PER_SPEAKER = 30
_EIGENLIP_COUNT = 10


@dataclass(frozen=True)
class Example:
    speaker: str
    track: FaceTrack
    speech: Speech
    dubs: list[Speech]


def create_examples(corpus: Corpus) -> list[Example]:
    clips = []
    for speaker, group in group_by_speaker(sorted(corpus.read_clips(), key=get_clip_id)).items():
        clips += create_rng("lab", speaker).permutation(group)[:_MAX_CLIPS_PER_SPEAKER].tolist()
    speech_by_clip = {clip: detect_speech(decode_audio(clip.path)) for clip in clips}
    durations_s = {clip: np.ptp(speech.span_s) for clip, speech in speech_by_clip.items()}
    selector, examples = DonorSelector(durations_s, [], {}), []
    for clip, speech in speech_by_clip.items():
        rng = create_rng("lab", get_clip_id(clip))
        donors = selector.select_other_sentence(clip, durations_s[clip], rng)
        dubs = [detect_speech(dub_speech(donor.load_speech(), speech)) for donor in donors]
        if track := find_longest_track(preprocess_recording(clip.path, dense_landmarks=True)):
            examples.append(Example(clip.speaker, track, speech, dubs))
    return examples


def fit_models(examples: list[Example]) -> ModelArrays:
    """Fit the eigenlips and each trained statistic on the genuine audio of `examples`."""
    pixels = [remove_trend(extract_pixels(example.track)) for example in examples]
    # Normalize the contrast, so that the brightest recordings do not dominate the axes.
    normalized = np.vstack([rows / rows.std() for rows in pixels])
    pca = PCA(_EIGENLIP_COUNT, svd_solver="covariance_eigh").fit(normalized)
    arrays = {"eigenlips": pca.components_.T}
    for name, spec in create_method_specs(arrays["eigenlips"]).items():
        if isinstance(spec.statistic, type):
            audio = [spec.audio_feature(example.speech)[example.track.span] for example in examples]
            visual = [spec.visual_feature(example.track) for example in examples]
            model = spec.statistic.fit(np.vstack(audio), np.vstack(visual), list(map(len, audio)))
            arrays |= {f"{name}.{field}": array for field, array in asdict(model).items()}
    return arrays


def score_example(measure: ShiftMeasure, example: Example) -> list[float]:
    """Return the score of the genuine audio, and then that of each dub."""
    track, visual, scores = example.track, measure.visual_feature(example.track), []
    measure = replace(measure, visual_feature=lambda _: visual)
    for speech in (example.speech, *example.dubs):
        frame_count = int(np.sum(track.visible & speech.active[track.span]))
        score_window = measure.compare_streams(track, speech).score_window
        scores.append(measure.windows.compute_scores(score_window, frame_count, frame_count).score)
    return scores


def train_sync_baselines(corpus: Corpus, output_directory: Path) -> None:
    """Fit the models on all speakers, and set their thresholds by cross-validation."""
    examples = corpus.get_or_compute("lab-synchrony", lambda: create_examples(corpus))
    # No dub here is spliced, so SPLICE_SPEAKER can be held out too.
    folds = {speaker: fold % FOLD_COUNT for speaker, fold in corpus.assign_folds().items()}
    held_out = []
    for fold in range(FOLD_COUNT):
        arrays = fit_models([example for example in examples if folds[example.speaker] != fold])
        held_out += [(arrays, example) for example in examples if folds[example.speaker] == fold]
    final_arrays, thresholds = fit_models(examples), {}
    for name in create_method_specs(final_arrays["eigenlips"]):
        scores = [score_example(create_measure(name, arrays, 0), e) for arrays, e in held_out]
        genuine = np.array([row[0] for row in scores])
        dubbed = np.concatenate([row[1:] for row in scores])
        thresholds[name] = float(f"{compute_eer_threshold(dubbed, genuine):.3g}")
        eer = compute_eer(dubbed, genuine)
        print(f"{name}: EER {eer:.1%}, {len(genuine)} clips, {len(dubbed)} dubs")
    np.savez_compressed(output_directory / MODEL_FILE, **final_arrays)
    thresholds_path = output_directory / BASELINE_THRESHOLDS_FILE
    thresholds_path.write_text(json.dumps(thresholds, indent=2) + "\n")
