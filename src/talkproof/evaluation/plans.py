"""Plans the bona fide trial and the attacks of each clip. A plan is all that a worker needs."""

import zlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from pathlib import Path

import numpy as np

from talkproof.evaluation.donors import Donor, DonorSelector
from talkproof.evaluation.manifest import Clip, group_by_speaker
from talkproof.evaluation.protocol import select_enrollment_clips


class Kind(StrEnum):
    """The type of a trial. The values are the labels in reports and score files."""

    GENUINE = "genuine"
    IMPOSTOR = "another person"
    REPLAY = "whole video, replayed"
    DELAY = "sound 600 ms late"
    OTHER_SENTENCE = "other sentence"
    SAME_SENTENCE = "same sentence"
    OWN_VOICE = "other sentence, own voice"
    PHOTO = "photo"
    CLONED = "cloned lips"
    CLONED_HAND_HELD = "cloned lips, hand-held"
    CUT_OUT = "cut-out mouth"
    UNCONVERTED = "voice before conversion"
    CONVERTED = "converted voice"
    CLONED_CONVERTED = "cloned lips, converted voice"
    FROZEN = "video frozen for some words"
    SIMILAR_SENTENCE = "similar sentence, own voice"
    CROSS_FADED = "cross-faded pieces"
    EXTERNAL = "third party"
    CONTROL_TRUE_VOICE = "control, true voice"
    CONTROL_DUB = "control, dub"


LIVE_IMPOSTORS = (Kind.IMPOSTOR, Kind.REPLAY, Kind.UNCONVERTED, Kind.CONVERTED)
"""A real face with its own speech, which a liveness test alone does not reject."""
DUBS = (Kind.OTHER_SENTENCE, Kind.SAME_SENTENCE)
CONTROLS = (Kind.CONTROL_TRUE_VOICE, Kind.CONTROL_DUB)
EDITS = (Kind.FROZEN, Kind.SIMILAR_SENTENCE, Kind.CROSS_FADED)
"""The claimed person's recordings, edited to say the prompt. Only `verify` is tested on them."""
FORGERIES = [k for k in Kind if k not in (Kind.GENUINE, *LIVE_IMPOSTORS, *CONTROLS, *EDITS)]


@dataclass(frozen=True)
class Claim:
    """A claimed identity: one clip that an attacker may have, and the clips for enrollment."""

    speaker: str
    clip: Path
    words: tuple[str, ...]
    enrollment_clips: tuple[Path, ...]


@dataclass(frozen=True)
class TrialSpec:
    kind: Kind
    claim: Claim
    source_clip: Path
    """The recording that is presented, dubbed, or used to drive a photo."""
    response: tuple[str, ...] | None = None
    """The words, if they are spoken for this attempt. None for the claimed person's old audio."""
    donors: Sequence[Donor] = ()
    """The dub, or the training audio for voice conversion."""
    segments: Sequence[tuple[Path, float, float]] = ()
    """The (clip, start_s, end_s) pieces of a cross-faded video."""


@dataclass(frozen=True)
class Plan:
    specs: Sequence[TrialSpec]
    seed: int = 0


class Planner:
    """Plans every attack that the corpus has material for, with a seed for each clip.

    Args:
        corpus: The clips of all splits.
        durations_s: The speech duration of each test clip.
        selector: Selects the dubs.
        enrollable_clips: The only clips that may be used for enrollment.
        can_convert: Plan voice conversion attacks.
    """

    def __init__(
        self,
        corpus: Sequence[Clip],
        durations_s: Mapping[Clip, float],
        selector: DonorSelector,
        enrollable_clips: Sequence[Clip],
        can_convert: bool,
    ) -> None:
        self._durations_s, self._selector, self._can_convert = durations_s, selector, can_convert
        self._corpus, self._enrollable = map(group_by_speaker, (corpus, enrollable_clips))
        self._clips = [clip for clip, duration_s in durations_s.items() if duration_s]
        self._test_clips = group_by_speaker(self._clips)

    def create_plan(self, clip: Clip) -> Plan:
        claim, path = self._create_claim(clip), clip.path
        specs = [TrialSpec(Kind.GENUINE, claim, path, clip.words)]
        if not (duration_s := self._durations_s[clip]):
            return Plan(specs)
        rng = np.random.default_rng(zlib.crc32(ascii((clip.speaker, path.stem)).encode()))

        def sample_clip(clips: Sequence[Clip]) -> Clip | None:
            return clips[int(rng.integers(len(clips)))] if clips else None

        other_sentence = self._selector.select_other_sentence(clip, duration_s, rng)
        same_sentence = self._selector.select_same_sentence(clip, rng)
        seed = int(rng.integers(2**31))
        victim = sample_clip([other for other in self._clips if other.speaker != clip.speaker])
        # A clip with an unknown sentence might repeat this one.
        own = [c for c in self._test_clips[clip.speaker] if c.words not in ((), clip.words)]
        own_voice = sample_clip(own) if clip.words else None
        candidates = self._corpus[same_sentence[0].speaker] if same_sentence else []
        impostor = sample_clip([c for c in candidates if c.words != clip.words] or candidates)

        specs += [TrialSpec(kind, claim, path) for kind in (Kind.REPLAY, Kind.DELAY)]
        for kind, donors in zip(DUBS, (other_sentence, same_sentence), strict=True):
            specs += [TrialSpec(kind, claim, path, donor.words, [donor]) for donor in donors]
        if own_voice:
            donors = [Donor(clip.speaker, own_voice.words, own_voice.path)]
            own_claim = self._create_claim(own_voice, excluded=clip)
            specs.append(TrialSpec(Kind.OWN_VOICE, own_claim, path, None, donors))
        specs.append(TrialSpec(Kind.PHOTO, claim, path))
        if victim:
            control = TrialSpec(Kind.CONTROL_TRUE_VOICE, self._create_claim(victim), path)
            for kind in (Kind.IMPOSTOR, Kind.CLONED, Kind.CLONED_HAND_HELD, Kind.CUT_OUT):
                specs.append(replace(control, kind=kind, response=clip.words))
            specs.append(control)
            specs += [replace(control, kind=Kind.CONTROL_DUB, donors=[d]) for d in other_sentence]
        if impostor and self._can_convert:
            donors = [donor for donor in same_sentence if donor.speaker == impostor.speaker]
            for kind in (Kind.UNCONVERTED, Kind.CONVERTED, Kind.CLONED_CONVERTED):
                specs.append(TrialSpec(kind, claim, impostor.path, impostor.words, donors))
        return Plan([*specs, *self._plan_edits(clip, own, rng)], seed)

    def _plan_edits(
        self, clip: Clip, own_clips: list[Clip], rng: np.random.Generator
    ) -> Iterator[TrialSpec]:
        """`own_clips` are the same speaker's clips of other sentences."""
        if not clip.words:
            return
        yield TrialSpec(Kind.FROZEN, self._create_claim(clip), clip.path, clip.words)
        others = [own_clips[index] for index in rng.permutation(len(own_clips))]
        others = [other for other in others if len(other.words) == len(clip.words)]
        for other in others:
            if sum(map(str.__eq__, other.words, clip.words)) == len(clip.words) // 2:
                claim = self._create_claim(other, excluded=clip)
                donors = [Donor(clip.speaker, other.words, other.path)]
                yield TrialSpec(Kind.SIMILAR_SENTENCE, claim, clip.path, other.words, donors)
                break
        timings = (self._selector.get_timings(other.path) for other in [clip, *others])
        sources = [words for words in timings if len(words) == len(clip.words) >= 3][:3]
        if len(sources) == 3:
            count = len(clip.words)
            pieces = [w[i * count // 3 : (i + 1) * count // 3] for i, w in enumerate(sources)]
            yield TrialSpec(
                Kind.CROSS_FADED,
                self._create_claim(clip),
                clip.path,
                tuple(word.word for piece in pieces for word in piece),
                segments=[(piece[0].path, piece[0].start_s, piece[-1].end_s) for piece in pieces],
            )

    def _create_claim(self, clip: Clip, excluded: Clip | None = None) -> Claim:
        clips = [other for other in self._enrollable.get(clip.speaker, []) if other != excluded]
        paths = tuple(other.path for other in select_enrollment_clips(clip, clips))
        return Claim(clip.speaker, clip.path, clip.words, paths)
