"""Identity protocols: the world, development and test sets, and their trials."""

import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from itertools import islice

import numpy as np

from talkproof.evaluation import manifest
from talkproof.evaluation.cache import compute_fingerprint
from talkproof.evaluation.manifest import Clip, group_by_speaker, normalize_text
from talkproof.exceptions import SetupError
from talkproof.types import BoolArray, IntArray

MAX_ENROLLMENT_CLIPS = 5
_logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Model:
    """The enrollment clips of one template."""

    name: str
    speaker: str
    clips: tuple[Clip, ...]


@dataclass(frozen=True)
class TrialList:
    models: Sequence[Model]
    probes: Sequence[Clip]
    pairs: IntArray
    """(trials, 2) indices into `models` and `probes`."""

    @property
    def speakers(self) -> set[str]:
        return {model.speaker for model in self.models} | {clip.speaker for clip in self.probes}

    @property
    def is_target(self) -> BoolArray:
        names = [model.speaker for model in self.models] + [clip.speaker for clip in self.probes]
        _, speakers = np.unique(names, return_inverse=True)
        models, probes = speakers[self.pairs + np.array([0, len(self.models)])].T
        return np.asarray(models == probes)

    @property
    def has_both_classes(self) -> bool:
        return bool(len(self.pairs) and 0 < self.is_target.mean() < 1)


def exclude_unnamed(clips: Sequence[Clip], pattern: str | None) -> list[Clip]:
    """Exclude the speakers that match the glob `pattern`, since two may be the same person."""
    return [c for c in clips if not (pattern and fnmatchcase(c.speaker, normalize_text(pattern)))]


def remove_duplicates(clips: Sequence[Clip]) -> list[Clip]:
    """Keep the first of any identical files, so that no clip is compared with itself."""
    sizes = [clip.path.stat().st_size for clip in clips]
    size_counts, originals = Counter(sizes), dict[object, Clip]()
    for clip, size in zip(clips, sizes, strict=True):
        key = compute_fingerprint(clip.path) if size and size_counts[size] > 1 else clip.path
        if (original := originals.setdefault(key, clip)) is not clip:
            _logger.warning("Skipped %r: it is a copy of %r.", clip.name, original.name)
    return list(originals.values())


def create_protocol(
    corpus: Sequence[Clip],
    test_clips: list[Clip],
    test: TrialList | None,
    development: TrialList | None,
    unnamed: str | None,
    *,
    needs_world: bool,
) -> tuple[list[Clip], TrialList, TrialList]:
    """Return the world clips, the development trials and the test trials, with disjoint speakers.

    A given trial list is kept. Any other set comes from its split of `corpus`, or else from a
    partition of the speakers of `test_clips`.

    Raises:
        SetupError: A speaker is in both `test` and `development`.
    """

    def select_unused(splits: Sequence[str]) -> list[Clip]:
        return [clip for clip in corpus if clip.split in splits and clip.speaker not in used]

    used = test.speakers if test else {clip.speaker for clip in test_clips}
    if development and test and (shared := development.speakers & used):
        raise SetupError(f"Speaker {min(shared)!r} is in both trial lists. Remove them from one.")
    if development:
        test_clips = [clip for clip in test_clips if clip.speaker not in development.speakers]
    dev_splits = () if development else manifest.DEVELOPMENT_SPLITS
    dev_clips = exclude_unnamed(select_unused(dev_splits), unnamed)
    used |= development.speakers if development else {clip.speaker for clip in dev_clips}
    world = select_unused(manifest.WORLD_SPLITS) if needs_world else []
    if test is None:
        needed_sets = [dev_clips] * (not development) + [world] * needs_world
        test = create_all_trials(_partition_speakers(test_clips, [s for s in needed_sets if not s]))
    return world, development or create_all_trials(dev_clips), test


def _partition_speakers(clips: list[Clip], empty_sets: list[list[Clip]]) -> list[Clip]:
    """Partition speakers round-robin into the returned test set and `empty_sets`, in place.

    With fewer than two speakers per set, all remain in the test set.
    """
    # Descending clip count gives every set some speakers with target trials.
    groups = sorted(group_by_speaker(clips).values(), key=lambda g: (-len(g), g[0].speaker))
    subsets = [[], *empty_sets]
    if len(groups) < 2 * len(subsets):
        return clips
    if empty_sets:
        _logger.info("For identity, the test speakers are partitioned into %d sets.", len(subsets))
    for index, group in enumerate(groups):
        subsets[index % len(subsets)] += group
    return subsets[0]


def select_enrollment_clips(probe: Clip | None, clips: Sequence[Clip]) -> tuple[Clip, ...]:
    """Return the first MAX_ENROLLMENT_CLIPS of one speaker's `clips`, excluding `probe`."""
    return tuple(islice((clip for clip in clips if clip != probe), MAX_ENROLLMENT_CLIPS))


def create_model(probe: Clip | None, clips: Sequence[Clip]) -> Model:
    """Return one speaker's model. It is named `speaker~N` if it excludes clip N as the probe."""
    speaker, is_excluded = clips[0].speaker, probe in clips[:MAX_ENROLLMENT_CLIPS]
    name = f"{speaker}~{clips.index(probe) + 1}" if is_excluded else speaker
    return Model(name, speaker, select_enrollment_clips(probe, clips))


def create_all_trials(clips: Sequence[Clip]) -> TrialList:
    """Pair each clip with every other speaker's model, and with a leave-one-out target model."""
    groups = group_by_speaker(clips)
    indices = {create_model(None, group): index for index, group in enumerate(groups.values())}
    pairs = [np.empty((0, 2), int)]
    for probe_index, clip in enumerate(clips):
        models = np.arange(len(groups))
        speaker_index = indices[create_model(None, groups[clip.speaker])]
        if (target := create_model(clip, groups[clip.speaker])).clips:
            models[speaker_index] = indices.setdefault(target, len(indices))
        else:
            models = np.delete(models, speaker_index)
        pairs.append(np.column_stack([models, np.full(len(models), probe_index)]))
    return TrialList(list(indices), clips, np.concatenate(pairs))
