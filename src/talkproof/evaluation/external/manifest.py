"""Reads a manifest of labelled recordings: genuine ones, and attacks by kind and generator."""

from dataclasses import dataclass
from pathlib import Path

from talkproof.evaluation.csv_io import has_columns
from talkproof.evaluation.manifest import (
    DEVELOPMENT_SPLITS,
    normalize_text,
    read_manifest,
    read_path_rows,
    select_split,
)

GENUINE = "genuine"
_GENUINE_LABELS = (GENUINE, "bonafide", "bona fide", "bona-fide", "real")


@dataclass(frozen=True)
class LabelledClip:
    path: Path
    name: str
    split: str
    kind: str
    generator: str
    source: str

    @property
    def is_genuine(self) -> bool:
        return self.kind == GENUINE


def is_attack_manifest(file: Path) -> bool:
    """A corpus may have its own `kind` column, so beside `speaker` it also takes `generator`."""
    return has_columns(file, ["path", "kind", "generator"]) or (
        has_columns(file, ["path", "kind"]) and not has_columns(file, ["path", "speaker"])
    )


def read_attack_manifest(file: Path) -> list[LabelledClip]:
    """Raises SetupError if the manifest is malformed, or a clip is missing or listed twice."""
    clips = []
    for path, name, row in read_path_rows(file, ["kind"]):
        split, kind, source = (
            normalize_text(row.cells.get(column, "")) for column in ("split", "kind", "source")
        )
        kind = GENUINE if kind in _GENUINE_LABELS else kind
        clips.append(LabelledClip(path, name, split, kind, row.cells.get("generator", ""), source))
    return clips


def read_development_clips(file: Path) -> list[LabelledClip]:
    """Return the development split of a corpus of genuine clips, with each speaker as a source."""
    clips = select_split(read_manifest(file), None, DEVELOPMENT_SPLITS)
    return [LabelledClip(c.path, c.name, c.split, GENUINE, "", c.speaker) for c in clips]
