"""What a proxy costs in CPU, latency, memory and start time, with every proxy in the same run."""

import asyncio
from argparse import Namespace
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import AsyncExitStack
from functools import partial
from statistics import median

from rig import jobs
from rig.client import Client, Heard, together
from rig.command import add_effort, effort, figure, parser, print_table, progress, run
from rig.process import Process
from rig.proxies import PROXIES, Door
from rig.texts import CHAT, events, prose_tokens
from rig.workloads import PACE, Workload, agent_turns, burst, completions, in_one_chunk, paced, streams
from streamward.demo.script import HANG, stream

#: Each has a heading, and is made for the seconds that a round should last.
CPU: dict[str, tuple[str, Callable[[float], Workload]]] = {
    "paced": ("paced, µs per event", partial(paced, streams)),
    "burst": ("burst, µs per event", partial(burst, streams)),
    "lump": ("burst in one chunk, µs per event", partial(burst, streams, shape=in_one_chunk)),
    "short": ("short stream, µs", lambda _: Workload(streams(20), 16)),
    "plain": ("not streamed, µs", lambda _: Workload(completions(200), 16)),
    "prompt": ("400 KB prompt, µs", lambda _: Workload(streams(20, prompt_bytes=400_000), 4)),
    "agent": ("agent's turn, µs", lambda _: Workload(agent_turns(), 4)),
}
LATENCY, IDLE, OPEN, START = "added to first token, ms", "idle, MB", "per open stream, KB", "start, s"

#: The samples of each heading, for each proxy.
Samples = dict[str, dict[str, list[float]]]


async def kilobytes_per_stream(client: Client, process: Process, count: int) -> float:
    """With `count` streams open, each 200 tokens into its answer."""
    answer = prose_tokens(200, "open")
    request = jobs.chat_request(jobs.prompt_for(stream(CHAT.opening(), *[(e, PACE / 2) for e in events(answer)], HANG)))
    before, arrived, text = process.megabytes(), asyncio.Barrier(count + 1), "".join(answer).rstrip()

    async def stay(heard: Heard) -> None:
        if heard.pieces[-1:] == answer[-1:] and heard.text.rstrip() == text:
            await arrived.wait()

    async def hold(_: int) -> None:
        raise SystemExit(f"A stream ended early: {(await client.ask(request, after_read=stay)).error}")

    holding = asyncio.create_task(together(count, hold))
    await asyncio.wait_for(arrived.wait(), 120)
    grown = process.megabytes() - before
    holding.cancel()
    return grown * 1000 / count


async def added_milliseconds(client: Client, direct: Client, count: int) -> float:
    """One request at a time on a warm connection, through the proxy and without it by turns."""
    answer = prose_tokens(20, "first token")
    first, *rest = events(answer)
    request = jobs.chat_request(jobs.prompt_for(stream(CHAT.opening() + first, 0.005, b"".join(rest + CHAT.ending()))))
    waits: dict[Client, list[float]] = {client: [], direct: []}
    for _ in range(count):
        for each, times in waits.items():
            heard = await each.ask(request)
            heard.expect("".join(answer))
            times.append(heard.first_token or 0)
    return (median(waits[client]) - median(waits[direct])) * 1000


async def measure(options: Namespace) -> Samples:
    rounds, seconds = effort(options)
    samples: Samples = defaultdict(lambda: defaultdict(list))
    async with AsyncExitStack() as stack:
        upstream = (await stack.enter_async_context(jobs.provider())).url
        direct = await stack.enter_async_context(Client(Door(upstream)))
        entrants, greeting = [], streams(20)[0]
        for name in options.proxies:
            proxy = await stack.enter_async_context(PROXIES[name](upstream))
            client = await stack.enter_async_context(Client(proxy))
            entrants.append((name, client, proxy.process))
            progress(f"{name} is process {proxy.process.pid}")
            await greeting(client)
            if "memory" in options.workloads:  # first, since memory that a workload freed would be used again
                samples[START][name].append(proxy.process.start_seconds)
                samples[IDLE][name].append(proxy.process.megabytes())
                count = 50 if options.quick else 300
                samples[OPEN][name].append(await kilobytes_per_stream(client, proxy.process, count))
        for name, client, process in entrants:  # fills connection pools, and lets a JIT compile
            await Workload(streams(20), 16).cpu_microseconds(client, process, seconds)
            progress(f"{name} is warm")
        workloads = {heading: make(seconds) for key, (heading, make) in CPU.items() if key in options.workloads}
        for number in range(rounds):
            progress(f"round {number + 1} of {rounds}")
            entrants.append(entrants.pop(0))
            for heading, workload in workloads.items():
                for name, client, process in entrants:
                    samples[heading][name].append(await workload.cpu_microseconds(client, process, seconds))
            for name, client, _ in entrants if "latency" in options.workloads else []:
                samples[LATENCY][name].append(await added_milliseconds(client, direct, round(seconds * 40)))
    return samples


def report(samples: Samples, names: Sequence[str]) -> None:
    headings = [
        heading for heading in (*(h for h, _ in CPU.values()), LATENCY, IDLE, OPEN, START) if heading in samples
    ]
    print_table(["", *headings], ([name, *(figure(median(samples[h][name])) for h in headings)] for name in names))

    def ratio(heading: str, other: str) -> str:
        each = [
            ours / theirs for ours, theirs in zip(samples[heading]["streamward"], samples[heading][other], strict=True)
        ]
        return f"{median(each):.3g}" + (f" ({min(each):.3g}–{max(each):.3g})" if len(each) > 1 else "")

    timed = [heading for heading, _ in CPU.values() if heading in samples]
    if timed and "streamward" in names and len(names) > 1:
        print("streamward's CPU over each other's in the same round: the median, and the range.\n")
        rows = ([other, *(ratio(h, other) for h in timed)] for other in names if other != "streamward")
        print_table(["", *(heading.partition(",")[0] for heading in timed)], rows)


async def main(options: Namespace) -> None:
    report(await measure(options), options.proxies)


if __name__ == "__main__":
    arguments = parser(__doc__, proxies=PROXIES, workloads=[*CPU, "latency", "memory"])
    arguments.set_defaults(proxies=["streamward", "relay"])
    arguments.add_argument("--peers", dest="proxies", action="store_const", const=list(PROXIES), help="every proxy")
    add_effort(arguments)
    run(main(arguments.parse_args()))
