"""The ranks of test_tunnel.py: python3 sockets.py SCENARIO. They meet through files."""

import contextlib
import errno
import hashlib
import os
import select
import socket
import struct
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

RANK = int(os.environ["MUSTER_RANK"])
ADDRESS = os.environ["MUSTER_ADDRESS"]


def await_file(name):
    while not Path(name).exists():
        time.sleep(0.01)
    return Path(name).read_text()


def publish(port):
    Path(f"draft.{RANK}").write_text(f"{ADDRESS} {port}")
    Path(f"draft.{RANK}").rename(f"port.{RANK}")


def serve(address="", backlog=1024):
    listener = socket.create_server((address, 0), backlog=backlog)
    publish(listener.getsockname()[1])
    return listener


def dial(rank, host=None):
    address, port = await_file(f"port.{rank}").split()
    return socket.create_connection((host or address, int(port)))


def outcome(call):
    try:
        call()
    except OSError as error:
        return errno.errorcode[error.errno]
    return "ok"


def echo():
    """By name and by tunnel address, with each direction closed by itself."""
    if RANK == 1:
        listener = serve()
        for _ in range(2):
            peer, source = listener.accept()
            peer.sendall(f"{source[0]}\n".encode())
            peer.sendall(hashlib.sha256(peer.makefile("rb").read()).digest())
            peer.close()
        return
    for host in None, "n2":
        peer, data = dial(1, host), os.urandom(20 << 20)
        stream = peer.makefile("rb")
        assert stream.readline().decode().strip() == peer.getsockname()[0] == ADDRESS
        peer.sendall(data)
        peer.shutdown(socket.SHUT_WR)
        assert stream.read() == hashlib.sha256(data).digest()
        print("echoed")


def limits():
    """What is not a rank's: a stranger on n2, one on the head, a closed port, no host at all."""
    if RANK == 1:
        serve().close()
        await_file("done")
        return
    address, closed = await_file("port.1").split()
    targets = (address, 7000), ("n2", 7000), ("n0", 7000)
    targets += (address, int(closed)), ("n2", int(closed)), ("240.240.0.99", 1)
    print(*[outcome(lambda: socket.create_connection(target).close()) for target in targets])
    Path("done").touch()


def flood(peer):
    while True:
        peer.sendall(bytes(1 << 20))


def stall():
    """Rank 1 reads none of 50 streams, and answers on another."""
    if RANK == 1:
        listener = serve(ADDRESS)
        peers = [listener.accept()[0] for _ in range(51)]
        while data := peers[-1].recv(1 << 20):
            peers[-1].sendall(data)
    peers = [dial(1) for _ in range(51)]
    for peer in peers[:-1]:
        peer.settimeout(1)
    floods = [threading.Thread(target=outcome_of_flood, args=[peer]) for peer in peers[:-1]]
    for step in threading.Thread.start, threading.Thread.join:
        for thread in floods:
            step(thread)
    for _ in range(1000):
        peers[-1].sendall(bytes(50000))
        assert len(peers[-1].recv(50000, socket.MSG_WAITALL)) == 50000
    print("answered")
    time.sleep(600)


def outcome_of_flood(peer):
    try:
        flood(peer)
    except TimeoutError:
        pass


def reset():
    """Rank 1 resets one stream. The test ends the other, with its host."""
    if RANK == 1:
        listener = serve()
        peer = listener.accept()[0]
        peer.recv(1)
        peer.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        peer.close()
        listener.accept()[0].close()
        time.sleep(600)
    peer = dial(1)
    peer.send(b"x")
    print("reset", outcome(lambda: peer.recv(1)))
    print("closed", outcome(lambda: flood(dial(1))).replace("ECONNRESET", "EPIPE"))
    peer = dial(1)
    print("connected")
    print("lost", outcome(lambda: peer.recv(1)), outcome(lambda: dial(1)))


def backlog():
    """Rank 1 accepts nothing until rank 0 has more connections under way than its backlog takes."""
    if RANK == 1:
        listener = serve(backlog=1)
        await_file("dialled")
        for _ in range(8):
            peer = listener.accept()[0]
            peer.sendall(peer.makefile("rb").read())
            peer.close()
        return

    def ask(number):
        peer = dial(1)
        peer.sendall(b"%d" % number)
        peer.shutdown(socket.SHUT_WR)
        return int(peer.recv(10))

    with ThreadPoolExecutor(8) as pool:
        await_file("port.1")
        answers = pool.map(ask, range(8))
        time.sleep(0.3)  # the test passes without it, but would not fill the backlog
        Path("dialled").touch()
        print(*answers)


def reuseport():
    """Rank 1 has four listeners on one port. The kernel spreads the connections over them."""
    if RANK == 1:
        listeners = [socket.create_server(("", 0), reuse_port=True)]
        port = listeners[0].getsockname()[1]
        listeners += [socket.create_server(("", port), reuse_port=True) for _ in range(3)]
        publish(port)
        for _ in range(40):
            select.select(listeners, [], [])[0][0].accept()[0].sendall(b"x")
        return
    print(sum(len(dial(1).recv(1)) for _ in range(40)), "answered")


def finish_connecting(peer):
    select.select([], [peer], [])
    error = peer.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR)
    if error:
        return errno.errorcode[error]
    peer.setblocking(True)
    peer.sendall(b"hello")
    peer.shutdown(socket.SHUT_WR)
    return peer.makefile().read()


def nonblocking():
    """The test stops rank 1's daemon, which cannot agree to any connection until rank 0 has begun
    them all: to rank 1 by address and by name, to a closed port, and to a stranger on port 7000."""
    if RANK == 1:
        listener = serve()
        print("listening")
        for _ in range(3):
            peer = listener.accept()[0]
            peer.sendall(peer.makefile("rb").read())
            peer.close()
        await_file("done")
        return
    address, port = await_file("port.1").split()
    targets = (address, int(port)), ("n2", int(port)), (address, 1), ("n2", 7000)
    peers = [socket.socket() for _ in targets]
    await_file("stopped")
    with socket.socket() as abandoned:  # rank 1 must read an end from it, and no reset
        abandoned.setblocking(False)
        abandoned.connect_ex(targets[0])
    for peer, target in zip(peers, targets):
        peer.setblocking(False)
        assert peer.connect_ex(target) == errno.EINPROGRESS
    print("begun;", len(select.select([], peers, [], 0.1)[1]), "ready")
    print(*map(finish_connecting, peers))
    Path("done").touch()


def hurried():
    """A timeout makes connect() non-blocking. Rank 0 closes each connection at once, and exits long
    before the stranger on port 7000 has read its data."""
    if RANK == 1:
        listener = serve()
        print(sum(len(listener.accept()[0].makefile("rb").read()) for _ in range(200)), "arrived")
        return
    port = int(await_file("port.1").split()[1])
    for source in 100 * [None, (socket.gethostname(), 0)]:
        with socket.create_connection(("n2", port), 30, source) as peer:
            peer.sendall(b"x")
    socket.create_connection(("n2", 7000), 30).sendall(bytes(1 << 20))


def last_data():
    """Rank 1 sends all that the kernel takes, and exits. Rank 0 reads once that host has left."""
    if RANK == 1:
        peer, sent = dial(0), 0
        peer.settimeout(0.5)
        with contextlib.suppress(TimeoutError):
            while True:
                sent += peer.send(bytes(1 << 16))
        print("sent", sent)
        return
    peer = serve().accept()[0]
    await_file("left")
    print("read", len(peer.makefile("rb").read()))


sys.stdout.reconfigure(line_buffering=True)
globals()[sys.argv[1]]()
