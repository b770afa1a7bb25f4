"""Limits on a recording's size, and on the time and memory that decoding it may use."""

import time
from dataclasses import dataclass

from talkproof.exceptions import AcquisitionError, Reason


@dataclass(frozen=True)
class Limit:
    max_value: int
    message: str
    reason: Reason = Reason.TOO_LARGE

    def check_value(self, value: float) -> None:
        if value > self.max_value:
            raise AcquisitionError(self.reason, self.message)


BYTES = Limit(4 * 2**30, "The file is larger than 4 GiB. Trim it or save it at a lower quality.")
DURATION_S = Limit(15 * 60, "Its timestamps span more than 15 minutes. Cut it into parts.")
PIXELS = Limit(17_000_000, "The video has more than 17 megapixels. Save it at 4K or less.")
FRAMES = Limit(120 * DURATION_S.max_value, "The recording has too many frames. Save it at 60 fps.")
AUDIO_GAPS = Limit(10_000, "The audio has more than 10,000 gaps. Encode it again.")
DECODE_TIME_S = Limit(3600, "Decoding took over an hour. Save it at 1080p.", Reason.ABORTED)
MEMORY_BYTES = Limit(2**30, "Decoding took over 1 GiB of memory. Save it at 4K.", Reason.ABORTED)
STREAM_DURATION_S = Limit(60, "The capture is longer than a minute. Say the words at once.")
STREAM_PIXELS = Limit(4_000_000, "The capture has more than 4 megapixels. Record it at 1080p.")
STREAM_PACKETS = Limit(20_000, "The capture has too many frames. Record it at 60 fps or less.")
_UHD_PIXELS = 4096 * 2160


class ResourceMonitor:
    """Enforces the time and memory limits between frames, so that they hold without a worker."""

    def __init__(self) -> None:
        self._last_time_s, self._elapsed_s, self._initial_rss = time.monotonic(), 0.0, 0

    def check_usage(self, pixel_count: int) -> None:
        """Call this for each decoded frame. Raises AcquisitionError past a limit."""
        now_s = time.monotonic()
        self._elapsed_s += min(now_s - self._last_time_s, 10)  # a longer step is a suspension
        self._last_time_s = now_s
        DECODE_TIME_S.check_value(self._elapsed_s)
        # Smaller frames cannot reach the limit, and other threads' memory must not abort them.
        if pixel_count > _UHD_PIXELS:
            import psutil

            rss = psutil.Process().memory_info().rss
            self._initial_rss = self._initial_rss or rss
            MEMORY_BYTES.check_value(rss - self._initial_rss)
