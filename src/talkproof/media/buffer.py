"""Arrays held in memory for a short clip, and in an unnamed temporary file for a long one."""

import tempfile
import threading
import weakref
from array import array
from contextlib import suppress
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from talkproof.exceptions import SetupError
from talkproof.types import IntArray

_MAX_IN_MEMORY_BYTES = 16 * 2**20  # about 50 s of one face, or two minutes of audio


class SpooledBuffer:
    """An append-only, thread-safe byte buffer."""

    def __init__(self) -> None:
        self._file = tempfile.SpooledTemporaryFile(_MAX_IN_MEMORY_BYTES)  # noqa: SIM115
        self._lock, self.size = threading.Lock(), 0
        weakref.finalize(self, _close_file, self._file)

    def write_array(self, values: NDArray[Any]) -> int:
        """Append `values`, and return their byte offset."""
        with self._lock:
            offset, self.size = self.size, self.size + values.nbytes
            try:
                self._file.seek(offset)
                self._file.write(values.tobytes())
                self._file.flush()
            except OSError as error:  # an OSError would be reported as a corrupt recording
                raise SetupError(
                    f"Cannot write to the temporary directory: {error.strerror}. "
                    "Free some space, or set TMPDIR to another directory."
                ) from error
        return offset

    def read_into(self, offset: int, output: NDArray[Any]) -> None:
        with self._lock:
            self._file.seek(offset)
            self._file.readinto(output.data)


def _close_file(file: IO[bytes]) -> None:
    with suppress(OSError):  # closing retries a failed write
        file.close()


class SpooledArray:
    """Rows in a SpooledBuffer, indexed like an array along its first axis and pickled as one."""

    def __init__(self, buffer: SpooledBuffer, like: NDArray[Any]) -> None:
        self._buffer, self._shape, self._dtype = buffer, like.shape, like.dtype
        self._offsets = array("q")

    def append(self, row: NDArray[Any]) -> None:
        self._offsets.append(self._buffer.write_array(row))

    def extend(self, other: "SpooledArray") -> None:
        self._offsets += other._offsets

    def __len__(self) -> int:
        return len(self._offsets)

    def __getitem__(self, index: int | slice | IntArray) -> NDArray[Any]:
        offsets = np.frombuffer(self._offsets, np.int64)[index]
        rows = np.empty((offsets.size, *self._shape), self._dtype)
        for offset, row in zip(offsets.ravel().tolist(), rows, strict=True):
            self._buffer.read_into(offset, row)
        return rows.reshape(*offsets.shape, *self._shape)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return np.asarray(self[:], dtype)

    def __reduce__(self) -> tuple[Any, ...]:
        return np.asarray, (self[:],)


RowArray = NDArray[Any] | SpooledArray
