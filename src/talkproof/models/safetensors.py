"""Reads the float32 tensors of a safetensors file, one at a time."""

import json
import math
from pathlib import Path

import numpy as np

from talkproof.types import FloatArray


class SafetensorsFile:
    """A file whose checksum was verified: the header is not validated."""

    def __init__(self, path: Path) -> None:
        with path.open("rb") as file:
            self._header = json.loads(file.read(int.from_bytes(file.read(8), "little")))
            self._path, self._data_offset = path, file.tell()
        self.names: list[str] = [name for name in self._header if name != "__metadata__"]

    def read_tensor(self, name: str) -> FloatArray:
        offset, shape = self._locate_tensor(name)
        return np.fromfile(self._path, "<f4", math.prod(shape), offset=offset).reshape(shape)

    def map_tensor(self, name: str) -> FloatArray:
        """Return a read-only view, of which only the rows that are read use memory."""
        offset, shape = self._locate_tensor(name)
        return np.asarray(np.memmap(self._path, "<f4", "r", offset, shape))

    def _locate_tensor(self, name: str) -> tuple[int, tuple[int, ...]]:
        entry = self._header[name]
        return self._data_offset + entry["data_offsets"][0], tuple(entry["shape"])
