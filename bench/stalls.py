"""What a stall costs, and what racing costs healthy turns, in simulated time. docs/performance.md has the workload."""

import argparse
import sys
from dataclasses import dataclass
from pathlib import Path
from random import Random
from statistics import fmean

from streamward.demo.script import HANG, Reply
from streamward.turn.memory import Memory

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from judge.model import quote
from support.simulation import ask, chat, config_of, simulate

STALL_RATE = 0.01
PROMPT_TOKENS, PARTS, TOKENS_IN_PART = 4000, 6, 60
# Each line stands for `TOKENS_IN_PART` tokens.
LINES = [f"Step {n} takes {word} to its end, and says so.\n" for n, word in enumerate("abcdef"[:PARTS], 1)]
TEXT = "".join(LINES)
EVENTS = {line: chat.chunk({"content": line}) for line in LINES}
OPENING, CALL = chat.opening(), b"".join(chat.call("save", '{"path": "a"}', size=99))
ENDINGS = {False: b"".join(chat.ending()), True: b"".join(chat.ending("tool_calls"))}
TOOLS = [{"type": "function", "function": {"name": "save", "parameters": {"type": "object"}}}]


class Upstream:
    """The provider in one turn. Work takes as long on every attempt; queues and stalls are drawn for each."""

    def __init__(self, seed: int) -> None:
        self.random = random = Random(seed)
        self.has_tools = random.random() < 0.5
        self.thinking = min(5 * random.paretovariate(1.2), 800) if random.random() < 0.05 else 0
        self.buffering = min(3 * random.paretovariate(1.2), 330) if self.has_tools and random.random() < 0.1 else 0
        self.attempts = self.tokens = 0
        #: Whether the first attempt stalls, and how long it would take if it did not.
        self.stalls, self.healthy_seconds = False, 0.0

    def reply(self, received) -> Reply:
        messages, random = received.json["messages"], self.random
        seen, tip = quote(TEXT, messages[1]["content"], messages[2]["content"]) if len(messages) > 1 else ("", "")
        lines = TEXT[len(seen) - len(tip) :].splitlines(keepends=True)
        waits = [min(random.lognormvariate(0, 1), 120) + self.thinking]
        waits += [random.lognormvariate(0, 0.6) for _ in lines[1:]]
        stall_at = random.choice([0, random.randrange(len(lines))]) if random.random() < STALL_RATE else None
        if not self.attempts:
            self.stalls, self.healthy_seconds = stall_at is not None, sum(waits) + self.buffering
        self.attempts += 1
        self.tokens += PROMPT_TOKENS
        return Reply(self._steps(lines, waits, stall_at))

    def _steps(self, lines: list[str], waits: list[float], stall_at: int | None):
        yield OPENING
        for at, (line, wait) in enumerate(zip(lines, waits, strict=True)):
            yield HANG if at == stall_at else wait
            self.tokens += TOKENS_IN_PART
            yield EVENTS.get(line) or chat.chunk({"content": line})
        if self.has_tools:
            yield float(self.buffering)
            yield CALL
        yield ENDINGS[self.has_tools]


@dataclass(slots=True)
class Turn:
    seconds: float
    lost: float
    stalls: bool
    attempts: int
    tokens: int
    is_whole: bool


def run(count: int, race: str) -> list[Turn]:
    config = config_of() if race == "default" else config_of(race=race if race == "off" else float(race))
    memory, now, turns = Memory(), 0.0, []
    for seed in range(count):
        upstream = Upstream(seed)
        request = ask(model="agent", tools=TOOLS) if upstream.has_tools else ask(model="chat")
        result = simulate(upstream.reply, request=request, config=config, memory=memory, start=now)
        is_whole = not result.error and result.text == TEXT and len(result.calls) == upstream.has_tools
        assert is_whole or result.error, f"turn {seed} is wrong"
        seconds, now = result.now - now, result.now
        lost = seconds - upstream.healthy_seconds
        turns.append(Turn(seconds, lost, upstream.stalls, upstream.attempts, upstream.tokens, is_whole))
    return turns


def figures(turns: list[Turn]) -> dict[str, str]:
    healthy, stalled = [turn for turn in turns if not turn.stalls], [turn for turn in turns if turn.stalls]
    seconds, lost = sorted(turn.seconds for turn in turns), sorted(turn.lost for turn in stalled)
    return {
        **{f"Turn, p{rank}": f"{seconds[int(len(seconds) * rank / 100)]:.1f} s" for rank in (50, 99, 99.9)},
        "Lost to a stall, mean": f"{fmean(lost):.1f} s",
        "Lost to a stall, median": f"{lost[len(lost) // 2]:.1f} s",
        "Extra requests, healthy turns": f"{fmean(turn.attempts for turn in healthy) - 1:.2%}",
        "Extra tokens, healthy turns": _extra_tokens(healthy),
        "Extra tokens, all turns": _extra_tokens(turns),
        "Healthy turns failed": f"{sum(not turn.is_whole for turn in healthy)} of {len(healthy):,}",
        "Stalled turns failed": f"{sum(not turn.is_whole for turn in stalled)} of {len(stalled):,}",
    }


def _extra_tokens(turns: list[Turn]) -> str:
    return f"{fmean(turn.tokens for turn in turns) / (PROMPT_TOKENS + PARTS * TOKENS_IN_PART) - 1:.2%}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--turns", type=int, default=100_000)
    parser.add_argument("--race", nargs="+", default=["default", "8"], help="default, off, or seconds")
    options = parser.parse_args()
    columns = [figures(run(options.turns, race)) for race in options.race]
    print("| |", " | ".join(f"race: {race}" for race in options.race), "|")
    print("| --- " * (len(columns) + 1) + "|")
    for name in columns[0]:
        print(f"| {name} |", " | ".join(column[name] for column in columns), "|")


if __name__ == "__main__":
    main()
