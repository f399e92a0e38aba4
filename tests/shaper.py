"""shaper.py NEAR FAR MBIT_S ROUND_TRIP_MS QUEUE_MS: a slow line between two tap devices.

Each way, packets wait in a router's queue, are sent at the line's rate, and arrive half a round
trip later. One that would wait for longer than QUEUE_MS is dropped. The rate counts whole Ethernet
frames, so TCP can carry 1448/1514 of it. It ends when a device is deleted. See tests/cluster.
"""

import contextlib
import fcntl
import os
import select
import struct
import sys
import time
from collections import deque
from dataclasses import dataclass, field

TUNSETIFF, IFF_TAP, IFF_NO_PI = 0x400454CA, 0x0002, 0x1000
TICK = 0.0005  # seconds; waking for each packet would cost several times the CPU


@dataclass
class Direction:
    source: int
    sink: int
    bytes_a_second: float
    delay: float
    longest_wait: float
    busy_until: float = 0
    packets: deque[tuple[float, bytes]] = field(default_factory=deque)  # with their arrival times

    def take(self, now: float) -> None:
        with contextlib.suppress(BlockingIOError):
            while packet := os.read(self.source, 2048):
                if self.busy_until - now <= self.longest_wait:
                    self.busy_until = max(self.busy_until, now) + len(packet) / self.bytes_a_second
                    self.packets.append((self.busy_until + self.delay, packet))

    def deliver(self, now: float) -> None:
        while self.packets and self.packets[0][0] <= now:
            os.write(self.sink, self.packets.popleft()[1])


def attach(name: str) -> int:
    device = os.open("/dev/net/tun", os.O_RDWR | os.O_NONBLOCK)
    fcntl.ioctl(device, TUNSETIFF, struct.pack("16sH22x", name.encode(), IFF_TAP | IFF_NO_PI))
    return device


def carry(ways: list[Direction]) -> None:
    while True:
        now = time.monotonic()
        for way in ways:
            way.take(now)
            way.deliver(now)
        due = [way.packets[0][0] - now for way in ways if way.packets]
        select.select([way.source for way in ways], [], [], max(min(due), TICK) if due else None)


def main() -> None:
    near, far = map(attach, sys.argv[1:3])
    mbits, round_trip, queue = map(float, sys.argv[3:])
    line = mbits * 1e6 / 8, round_trip / 2000, queue / 1000
    if os.fork() == 0:  # the caller goes on once the devices are attached
        with contextlib.suppress(OSError):
            carry([Direction(near, far, *line), Direction(far, near, *line)])


if __name__ == "__main__":
    main()
