"""relay.py ADDRESS HOST MILLISECONDS: passes port 22 of ADDRESS on to HOST, as a slow link would.

Bytes wait half of the round-trip time in each direction. A new connection waits a whole one, for
TCP's own handshake.
"""

import asyncio
import socket
import sys


async def carry(reader, writer, source, delay):
    loop = asyncio.get_running_loop()
    try:
        while data := await reader.read(1 << 16):
            source.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)
            loop.call_later(delay, writer.write, data)
    except OSError:
        pass
    await asyncio.sleep(delay)
    writer.close()


async def serve(address, host, round_trip):
    async def connect(near_reader, near_writer):
        await asyncio.sleep(round_trip)
        far_reader, far_writer = await asyncio.open_connection(host, 22)
        near, far = (writer.get_extra_info("socket") for writer in (near_writer, far_writer))
        await asyncio.gather(
            carry(near_reader, far_writer, near, round_trip / 2),
            carry(far_reader, near_writer, far, round_trip / 2),
        )

    server = await asyncio.start_server(connect, address, 22)
    print("ready", flush=True)
    await server.serve_forever()


if __name__ == "__main__":
    asyncio.run(serve(sys.argv[1], sys.argv[2], float(sys.argv[3]) / 1000))
