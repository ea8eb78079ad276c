"""A chunked body arrives whole and in order, however its bytes are cut into reads and however slow its reader is."""

import asyncio
import random
from itertools import pairwise

from multidict import CIMultiDict

from streamward.net.transport import Upstreams
from support.simulation import config_of

# The last three look like HTTP chunks themselves.
PIECES = [b"data: a\n\n", b"x" * 19, b"y" * 300, b"3\r\nabc\r\n" * 3, b"3\r\nabc", b"0\r\n\r\n"]
HEAD = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"


def reads_of(pieces, rng):
    """Mostly whole chunks, but also cut after the size, inside it, before the line end, and round each look-alike."""
    reads = []
    for piece in pieces:
        chunk = b"%x\r\n%b\r\n" % (len(piece), piece)
        places = [1, chunk.index(b"\n") + 1, len(chunk) - 2]
        cuts = sorted(rng.sample(places, rng.choice([0, 0, 0, 1, 2])))
        if piece.count(b"abc") > 1:
            cuts = range(places[1], len(chunk), 8)
        reads += [chunk[start:end] for start, end in pairwise([0, *cuts, len(chunk)])]
    return [*reads, b"0\r\n\r\n"]


async def test_reads_that_go_round_the_parser_change_nothing():
    async def answer(reader, writer):
        await reader.readuntil(b"\r\n\r\n")
        writer.write(HEAD)
        await reader.read()
        writer.close()

    def take(chunk):
        taken.append(chunk)
        return rng.random() < 0.8

    async def read_all(reply):
        while not await reply.feed_to(take):
            for _ in range(rng.randint(0, 4)):
                await asyncio.sleep(0)

    async with await asyncio.start_server(answer, "127.0.0.1") as server:
        url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        (endpoint,) = config_of(url).endpoints
        for seed in range(40):
            rng, taken, upstreams = random.Random(seed), [], Upstreams([endpoint])
            pieces = rng.choices(PIECES, k=40)
            reply = await upstreams[endpoint].send("GET", url, CIMultiDict(), b"", 5)
            reading = asyncio.create_task(read_all(reply))
            for data in reads_of(pieces, rng):
                reply._protocol.data_received(data)  # a socket would join some reads
                await asyncio.sleep(0)
            await reading
            await upstreams.close()
            assert b"".join(taken) == b"".join(pieces), seed
