"""A launch agent that makes n2's daemon seem to go wrong: tampering_agent.py HOST COMMAND.

It relays what ssh brings. Once n2 has reported its ranks started, it slips in the frame that the
JSON in $FORGERY describes. muster-plan(5) has the layout.
"""

import json
import os
import select
import struct
import subprocess
import sys

HEADER = struct.Struct(">BBHiiII")
MARKER = b"muster daemon ready\n"


def forge(run_id, kind=3, job=0, rank=0, head="", data="", size=None, repeat=1):
    data *= repeat
    head = (head if isinstance(head, str) else json.dumps(head)).encode()
    sizes = len(head), size or len(data)
    return HEADER.pack(kind, 0, job, run_id, rank, *sizes) + head + data.encode()


def send(data):
    """ssh shares the socket, and has made it non-blocking."""
    while data:
        select.select([], [1], [])
        data = data[os.write(1, data) :]


def relay(source):
    for line in source:
        send(line)
        if line == MARKER:
            break
    while header := source.read(HEADER.size):
        _, _, _, run_id, _, head_size, data_size = HEADER.unpack(header)
        body = source.read(head_size + data_size)
        send(header + body)
        if b'"type":"plan"' in body[:head_size]:
            send(forge(run_id, **json.loads(os.environ["FORGERY"])))


if __name__ == "__main__":
    command = ["ssh", *sys.argv[1:]]
    if sys.argv[1] != "n2":
        os.execvp("ssh", command)
    with subprocess.Popen(command, stdout=subprocess.PIPE) as ssh:
        relay(ssh.stdout)
