"""The output directory. A run replaces the files of an earlier run, and no others."""

import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from talkproof.evaluation.cache import compute_fingerprint
from talkproof.exceptions import SetupError
from talkproof.pad.sync.methods import METHODS

_INDEX_NAME = ".talkproof-results.json"
_REPORT_PATTERNS = ["report.html", "report.md", "summary.json"]
_SCORE_PATTERNS = [
    "scores.csv",
    *(f"liveness/{method}.csv" for method in METHODS),
    *(
        f"identity/*/{name.format(group)}"
        for name in ("scores-{}.csv", "scores-{}.txt", "trials-{}.txt")
        for group in ("dev", "eval")
    ),
]


@dataclass(frozen=True)
class OutputDirectory:
    path: Path
    with_scores: bool

    def check_overwrite(self, inputs: Iterable[Path]) -> None:
        """Raise SetupError if the output would replace one of `inputs`, or a user's file."""
        index, input_paths = {}, {path.resolve() for path in inputs}
        with suppress(FileNotFoundError, ValueError):
            index = json.loads((self.path / _INDEX_NAME).read_text())
        if not self.with_scores and "scores.csv" in index and (self.path / "scores.csv").exists():
            raise SetupError(f"{self.path} holds an evaluation. Choose another output directory.")
        for name, fingerprint in self._hash_output_files().items():
            if (file := self.path / name).resolve() in input_paths:
                raise SetupError(f"{str(file)!r} is also an input. Choose another directory.")
            if index.get(name) != fingerprint:
                raise SetupError(
                    f"{str(file)!r} would be lost: talkproof did not write it, or it was modified. "
                    "Move it, or choose another output directory."
                )

    @contextmanager
    def replace_files(self) -> Iterator[Path]:
        """Delete the earlier run's files, so that none is stale, and then index the new ones."""
        self.check_overwrite([])
        for name in self._hash_output_files():
            (self.path / name).unlink()
        try:
            yield self.path
        finally:
            (self.path / _INDEX_NAME).write_text(json.dumps(self._hash_output_files(), indent=2))

    def _hash_output_files(self) -> dict[str, str]:
        patterns = _REPORT_PATTERNS + _SCORE_PATTERNS * self.with_scores
        files = (file for pattern in patterns for file in self.path.glob(pattern))
        return {file.relative_to(self.path).as_posix(): compute_fingerprint(file) for file in files}
