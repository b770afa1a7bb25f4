"""Scores the clips of an attack manifest with the pipeline of `check`."""

import json
from collections.abc import Sequence
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path

from talkproof.audio.vad import detect_speech
from talkproof.config import Settings
from talkproof.evaluation.cache import Cache
from talkproof.evaluation.external import controls
from talkproof.evaluation.external.manifest import (
    LabelledClip,
    read_attack_manifest,
    read_development_clips,
)
from talkproof.evaluation.external.results import ExternalResults
from talkproof.evaluation.jobs import JobRunner
from talkproof.evaluation.manifest import select_split
from talkproof.evaluation.plans import Kind
from talkproof.evaluation.trials import TRANSIENT_REASONS, System, Trial
from talkproof.exceptions import AcquisitionError, Reason, SetupError
from talkproof.media.recording import decode_audio
from talkproof.pad.base import Presentation
from talkproof.pipeline.liveness import evaluate_liveness
from talkproof.pipeline.scoring import PipelineConfig
from talkproof.results import Verdict

DEFAULT_BPCER = 0.04
_ABORTED = Trial("check", Kind.EXTERNAL, Verdict.INCONCLUSIVE, Reason.ABORTED)


class ExternalEvaluation:
    """A validated evaluation. The keyword arguments are the options of `talkproof evaluate`.

    Raises:
        SetupError: An argument or a manifest is invalid.
    """

    def __init__(
        self,
        manifest: Path,
        settings: Settings,
        *,
        split: str | None = None,
        genuine: Path | None = None,
        bpcer: float = DEFAULT_BPCER,
    ) -> None:
        if not 0 <= bpcer < 1:
            raise SetupError(
                f"The BPCER must be at least 0 and below 1, such as 0.04, not {bpcer}."
            )
        self._bpcer, self._all_clips = bpcer, read_attack_manifest(manifest)
        self.clips = select_split(self._all_clips, split)
        self._development = read_development_clips(genuine) if genuine else []
        if all(clip.is_genuine for clip in self.clips):
            raise SetupError("The split has no attack: every `kind` is genuine.")
        if not any(clip.is_genuine for clip in self.clips + self._development):
            raise SetupError(
                "The split has no clip whose `kind` is genuine. Add some, or a genuine corpus."
            )
        self._system = System("check", PipelineConfig.for_check(settings))

    def run(self, runner: JobRunner) -> ExternalResults:
        paths = [clip.path for clip in self._all_clips]
        results = runner.run_step("Controls", controls.load_control_features, paths)
        features = {clip: f or {} for clip, f in zip(self._all_clips, results, strict=True)}
        outcomes = self._score_clips(runner, self.clips + self._development)
        return ExternalResults(
            outcomes[: len(self.clips)],
            outcomes[len(self.clips) :],
            self._bpcer,
            controls.compute_control_eers(features, self.clips),
        )

    def _score_clips(
        self, runner: JobRunner, clips: Sequence[LabelledClip]
    ) -> list[tuple[LabelledClip, Trial]]:
        task = partial(_load_trial, self._system)
        trials = runner.run_step("Scoring", task, [clip.path for clip in clips])
        return [(clip, trial or _ABORTED) for clip, trial in zip(clips, trials, strict=True)]


def _load_trial(system: System, cache: Cache, path: Path) -> Trial:
    if entry := cache.get(key := ("third party", system.fingerprint, path)):
        return Trial.from_dict(json.loads(str(entry["json"])))
    if (trial := _score_clip(system.config, path)).reason not in TRANSIENT_REASONS:
        cache.put(key, {"json": json.dumps(asdict(trial))})
    return trial


def _score_clip(config: PipelineConfig, path: Path) -> Trial:
    """An audio file is scored by the cues that need no face, and has no verdict."""
    result = evaluate_liveness(path, config).result
    trial = Trial("check", Kind.EXTERNAL, result.verdict, result.reason, result.cues)
    if result.reason != Reason.NO_VIDEO:
        return trial
    try:
        presentation = Presentation(detect_speech(decode_audio(path)), [])
    except AcquisitionError as error:
        return replace(trial, verdict=None, reason=error.reason)
    return replace(trial, verdict=None, cues=evaluate_liveness(presentation, config).result.cues)
