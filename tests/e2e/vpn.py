"""One end of a small VPN, for networks.py: python3 vpn.py. It carries the packets of tun0 in UDP.

100.64.0.N is the VPN's address of the host 10.77.0.N."""

import fcntl
import os
import select
import socket
import struct

TUNSETIFF, IFF_TUN, IFF_NO_PI = 0x400454CA, 0x0001, 0x1000
PORT = 51820

device = os.open("/dev/net/tun", os.O_RDWR)
fcntl.ioctl(device, TUNSETIFF, struct.pack("16sH22x", b"tun0", IFF_TUN | IFF_NO_PI))
wire = socket.socket(type=socket.SOCK_DGRAM)
wire.bind(("", PORT))
print("up", flush=True)
while True:
    for ready in select.select([device, wire], [], [])[0]:
        if ready is wire:
            os.write(device, wire.recv(1 << 16))
        elif (packet := os.read(device, 1 << 16))[0] >> 4 == 4:
            wire.sendto(packet, (f"10.77.0.{packet[19]}", PORT))
