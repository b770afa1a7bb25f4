"""Reads trial lists in the Kaldi and VoxCeleb formats."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from urllib.parse import unquote

import numpy as np

from talkproof.evaluation.csv_io import Row, read_lines
from talkproof.evaluation.manifest import Clip, group_by_speaker, normalize_text
from talkproof.evaluation.protocol import Model, TrialList, create_model
from talkproof.exceptions import SetupError

_KALDI_LABELS = {"target": True, "nontarget": False, "non-target": False}
_VOXCELEB_LABELS = {"1": True, "0": False}


@dataclass(frozen=True)
class TrialEntry:
    row: Row
    model: str
    probe: str
    is_target: bool


def read_triples(file: Path) -> Iterator[tuple[Row, list[str]]]:
    """Yield the three fields of each line. Raises SetupError for any other field count."""
    for number, line in enumerate(read_lines(file), start=1):
        if (cells := line.split()) and not cells[0].startswith("#"):
            row = Row(file, number, {})
            if len(cells) != 3:
                raise row.create_error(
                    f"expected three fields, not {len(cells)}. Write a space in a name as %20."
                )
            yield row, cells


def read_trial_entries(file: Path) -> list[TrialEntry]:
    """Parse lines of `MODEL PROBE target|nontarget` or `1|0 MODEL PROBE`, or raise SetupError."""
    entries = []
    for row, (first, second, third) in read_triples(file):
        if third.lower() in _KALDI_LABELS:
            entries.append(TrialEntry(row, first, second, _KALDI_LABELS[third.lower()]))
        elif first in _VOXCELEB_LABELS:
            entries.append(TrialEntry(row, second, third, _VOXCELEB_LABELS[first]))
        else:
            raise row.create_error("a trial ends in target or nontarget, or starts with 1 or 0.")
    if len({entry.is_target for entry in entries}) < 2:
        raise SetupError(f"{file} needs both target and non-target trials.")
    return entries


def read_trial_list(file: Path, clips: Sequence[Clip]) -> TrialList:
    """Read a trial list and resolve its ids. A model is a clip, or a speaker without the probe.

    Raises:
        SetupError: An id is unknown or ambiguous, or a label disagrees with `clips`.
    """
    index, models, probes = _ClipIndex(clips), dict[Model, int](), dict[Clip, int]()
    pairs = []
    for entry in read_trial_entries(file):
        probe = index.find_clip(entry.probe, entry.row)
        model = index.find_model(entry.model, probe, entry.row)
        if (model.speaker == probe.speaker) != entry.is_target:
            speakers = f"{model.speaker!r} and {probe.speaker!r}"
            raise entry.row.create_error(f"the label disagrees with the manifest's {speakers}.")
        pairs.append([models.setdefault(model, len(models)), probes.setdefault(probe, len(probes))])
    return TrialList(list(models), list(probes), np.array(pairs))


class _ClipIndex:
    """Finds a clip by its trailing path components, joined by `/` or `-`, with any extension."""

    def __init__(self, clips: Sequence[Clip]) -> None:
        self._by_speaker, self._by_name = group_by_speaker(clips), {c.name: c for c in clips}
        self._by_suffix: dict[str, list[Clip]] = defaultdict(list)
        for clip in clips:
            parts = PurePosixPath(clip.name).with_suffix("").parts
            for start in range(len(parts)):
                self._by_suffix[normalize_text("-".join(parts[start:]))].append(clip)

    def find_clip(self, text: str, row: Row) -> Clip:
        name = unquote(text).replace("\\", "/").removeprefix("./")
        if name in self._by_name:
            return self._by_name[name]
        key = normalize_text(name.replace("/", "-"))
        if not (clips := self._by_suffix.get(key) or self._by_suffix.get(key.rpartition(".")[0])):
            raise row.create_error(f"{text!r} is not a clip or speaker of the manifest.")
        if len(clips) > 1:
            names = f"{clips[0].name!r} or {clips[1].name!r}"
            raise row.create_error(f"{text!r} could be {names}. Give its full path.")
        return clips[0]

    def find_model(self, text: str, probe: Clip, row: Row) -> Model:
        name = normalize_text(unquote(text))
        speaker = name if name in self._by_speaker else name.rpartition("~")[0]
        if clips := self._by_speaker.get(speaker):
            if not (model := create_model(probe, clips)).clips:
                raise row.create_error(f"{speaker!r} has no other clip for enrollment.")
            return model
        if (clip := self.find_clip(text, row)) == probe:
            raise row.create_error(f"{clip.name!r} is compared with itself. Remove this trial.")
        return Model(clip.name, clip.speaker, (clip,))
