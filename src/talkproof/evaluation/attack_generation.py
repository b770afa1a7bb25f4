"""Generates the presentation of each planned trial."""

from dataclasses import replace
from functools import cache as memoize
from functools import partial

import numpy as np

from talkproof.attacks import generation
from talkproof.attacks.audio import delay_audio, dub_speech, fit_length
from talkproof.attacks.generation import CameraSimulator
from talkproof.attacks.photos import Photo
from talkproof.attacks.splicing import freeze_video, splice_clips
from talkproof.evaluation.cache import Cache
from talkproof.evaluation.plans import CONTROLS, Kind, TrialSpec
from talkproof.evaluation.preprocessing import load_presentation
from talkproof.extras import import_optional_module
from talkproof.face.track import FaceCrops, FaceTrack
from talkproof.pad.base import Presentation
from talkproof.types import FloatArray

_DELAY_S = 0.6
_FADE_FRAMES = 3
_RENDERED_EDITS = (Kind.FROZEN, Kind.CROSS_FADED)
_RENDERED = (Kind.PHOTO, Kind.CLONED, Kind.CLONED_HAND_HELD, Kind.CUT_OUT, Kind.CLONED_CONVERTED)


class AttackGenerator:
    """Generates the presentations of one plan, with `dense` landmarks or else for identity."""

    def __init__(self, cache: Cache, seed: int, dense: bool) -> None:
        self._cache, self._seed, self._dense = cache, seed, dense
        self._load_clip = memoize(partial(load_presentation, cache, dense=dense))

    def generate_presentation(self, spec: TrialSpec) -> Presentation | None:
        """Return the presentation, or None if the clips have no face to build the attack from.

        Raises:
            AcquisitionError: A recording cannot be read, or the generation failed.
        """
        if spec.kind is Kind.GENUINE:
            return self._load_clip(spec.source_clip)
        is_conversion = spec.kind in (Kind.UNCONVERTED, Kind.CONVERTED, Kind.CLONED_CONVERTED)
        if not self._load_clip(spec.claim.clip if is_conversion else spec.source_clip).tracks:
            return None
        if spec.kind in (*_RENDERED, *_RENDERED_EDITS):
            entry = self._cache.get_or_compute(
                ("video", spec, self._seed),
                lambda: {"mp4": np.frombuffer(self._render_video(spec), np.uint8)},
            )
            return load_presentation(self._cache, entry["mp4"].tobytes(), self._dense)
        source = self._load_clip(spec.source_clip)
        if spec.kind in CONTROLS:
            tracks = _reverse_tracks(self._load_clip(spec.claim.clip), len(source.speech.active))
            if not tracks:
                return None
            source = replace(source, tracks=tracks)
        if spec.kind is Kind.DELAY:
            audio = fit_length(delay_audio(source.audio, _DELAY_S), len(source.audio))
        elif spec.kind is Kind.CONVERTED:
            audio = self._convert_voice(spec)
        elif spec.donors and not is_conversion:
            audio = dub_speech(spec.donors[0].load_speech(), source.speech)
        else:
            return source
        return source.replace_audio(audio)

    def _render_video(self, spec: TrialSpec) -> bytes:
        if spec.kind is Kind.CROSS_FADED:
            return splice_clips(spec.segments, _FADE_FRAMES)
        if spec.kind is Kind.FROZEN:
            return self._freeze_words(spec)
        camera = CameraSimulator(hand_held=True, noise=2, seed=self._seed)
        if spec.kind is Kind.PHOTO:
            source = self._load_clip(spec.source_clip)
            photo = Photo.from_clip(spec.source_clip, source.speech.span_s[0])
            return generation.create_photo_attack(photo, source.audio, camera)
        photo = Photo.from_clip(spec.claim.clip)
        driver = load_presentation(self._cache, spec.source_clip, dense=True)
        if spec.kind is Kind.CUT_OUT:
            return generation.create_cut_out_attack(photo, spec.source_clip, driver, camera)
        if spec.kind is Kind.CLONED_CONVERTED:
            driver = driver.replace_audio(self._convert_voice(spec))
        camera = CameraSimulator() if spec.kind is Kind.CLONED else camera
        return generation.create_cloned_lips_attack(photo, driver, camera)

    def _freeze_words(self, spec: TrialSpec) -> bytes:
        """Freeze a third to a half of the speech. Half of the trials hide that under noise."""
        rng = np.random.default_rng(self._seed)
        start_s, end_s = self._load_clip(spec.source_clip).speech.span_s
        duration_s = rng.uniform(1 / 3, 1 / 2) * (end_s - start_s)
        start_s += rng.choice([0, 0.5, 1]) * (end_s - start_s - duration_s)
        camera = CameraSimulator(noise=float(rng.choice([0, 3])), seed=self._seed)
        return freeze_video(spec.source_clip, start_s, start_s + duration_s, camera)

    def _convert_voice(self, spec: TrialSpec) -> FloatArray:
        def convert() -> dict[str, FloatArray]:
            target_audio = self._load_clip(spec.claim.clip).audio
            pairs = [(donor.load_speech().samples, target_audio) for donor in spec.donors]
            module = import_optional_module("lab", "baselines.conversion")
            audio = self._load_clip(spec.source_clip).audio
            return {"audio": module.VoiceConverter.fit(pairs).convert_audio(audio)}

        key = "conversion", spec.claim.clip, spec.source_clip, spec.donors
        return self._cache.get_or_compute(key, convert)["audio"]


def _reverse_tracks(presentation: Presentation, frame_count: int) -> list[FaceTrack]:
    """Return each track's speech frames, reversed and looped to `frame_count` frames."""
    tracks = []
    for track in presentation.tracks:
        if len(rows := np.flatnonzero(presentation.speech.active[track.span] & track.visible)):
            rows = np.resize(rows[::-1], frame_count)
            points, mouths, visible = track.points[rows], track.mouths[rows], track.visible[rows]
            crops = np.searchsorted(track.faces.frame_indices[:-1], track.start + rows[::3])
            indices = np.arange(0, frame_count, 3)
            faces = FaceCrops(indices, track.faces.images[crops], track.faces.points[crops])
            tracks.append(
                replace(track, start=0, visible=visible, points=points, mouths=mouths, faces=faces)
            )
    return tracks
