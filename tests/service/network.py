"""A TCP proxy on loopback that imitates a poor uplink, whose one queue all connections share."""

import asyncio
import threading
import time
from contextlib import contextmanager, suppress

_SEGMENT_BYTES = 1460


class SlowLink:
    def __init__(self, target_port, bits_per_s, round_trip_s):
        self.target_port, self.bits_per_s, self.round_trip_s = target_port, bits_per_s, round_trip_s
        self.url, self._idle_time_s = None, 0

    async def handle_connection(self, reader, writer):
        await asyncio.sleep(self.round_trip_s)  # the TCP handshake
        target_reader, target_writer = await asyncio.open_connection("127.0.0.1", self.target_port)
        with suppress(asyncio.CancelledError):
            await asyncio.gather(
                self._forward(reader, target_writer, is_uplink=True),
                self._forward(target_reader, writer, is_uplink=False),
            )

    async def _forward(self, reader, writer, is_uplink):
        segments = asyncio.Queue()

        async def deliver_segments():
            while (segment := await segments.get())[1]:
                await asyncio.sleep(segment[0] - time.monotonic())
                writer.write(segment[1])
            writer.close()

        delivery = asyncio.create_task(deliver_segments())
        with suppress(ConnectionError):
            while data := await reader.read(_SEGMENT_BYTES):
                time_s = time.monotonic()
                if is_uplink:
                    time_s = max(time_s, self._idle_time_s) + 8 * len(data) / self.bits_per_s
                    self._idle_time_s = time_s
                segments.put_nowait((time_s + self.round_trip_s / 2, data))
        segments.put_nowait((0, b""))
        await delivery


@contextmanager
def run_slow_link(target_port, bits_per_s, round_trip_s):
    link, is_ready, is_done = (
        SlowLink(target_port, bits_per_s, round_trip_s),
        threading.Event(),
        threading.Event(),
    )

    async def serve():
        server = await asyncio.start_server(link.handle_connection, "127.0.0.1", 0)
        link.url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        is_ready.set()
        await asyncio.to_thread(is_done.wait)
        server.close()

    (thread := threading.Thread(target=asyncio.run, args=[serve()])).start()
    is_ready.wait()
    try:
        yield link
    finally:
        is_done.set()
        thread.join()
