"""Real agents on servers of another API, through a task with parallel calls, an image, a patch and a compaction.

    1. a sentence that is cut, then a command and a look at an image    2. a patch, leaked as text
    3. a history that is refused, then a command that fills the context    4. a summary    5. an answer that stalls

The runs named `-outage` follow docs/team-with-a-spare.md, with its own config. There the only fault is that the first
vendor dies in the sentence of turn 1, and is back for turn 3.
"""

import asyncio
import json
import os
import re
from base64 import b64decode
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

import yaml

from clients.agents.setups import ANTHROPIC, COMPANY, OPENAI, Setup, claude, codex
from clients.agents.task import ANSWER, KEY, LEAD_IN, NOTES, THOUGHT, Task
from clients.agents.trial import providers, settle_in
from streamward.demo.script import HANG, RESET, body, error, stream
from support.processes import started
from support.tellers import TELLERS, Said
from support.vendors import VENDORS

RECIPE = Path(__file__).parents[3] / "docs" / "team-with-a-spare.md"
PROXY, TOKEN = "http://127.0.0.1:8741", "dummy-token-of-the-team"
SUMMARY = "Both tides are noted, and the chart has been seen and titled."
TITLE = 'A chart of "two" tides\n'
_PIXELS = "iVBORw0KGgoAAAANSUhEUgAAAAgAAAAICAIAAABLbSncAAAAEUlEQVR4nGMQaPiAFTEMLQkASvNgAc1fRCsAAAAASUVORK5CYII="
_ASKS_FOR_A_SUMMARY = re.compile("Respond with TEXT ONLY|CHECKPOINT COMPACTION|Write that summary now")
_AS_AN_IMAGE = re.compile(r'"(?:url|image_url)": "data:image/png;base64,iVBOR|"data": "iVBOR')
_OVERFLOW = {"error": {"code": 400, "message": "the request exceeds the available context size, try increasing it"}}
_PATIENCE = 240


@dataclass(frozen=True)
class Translated:
    name: str
    agent: Setup
    #: The API of each host. Any other path there is a 404.
    speaks: dict[str, str]
    #: What the config says of the one upstream. None for the recipe's config.
    upstream: dict | None = None
    #: The context fills up without warning, so that only the server's error makes the agent compact.
    overflows: bool = False

    @property
    def package(self):
        return self.agent.package


def _claude():
    settings = {"permissions": {"allow": ["Bash", "Read", "Write"]}}
    agent = claude("", PROXY)
    variables = agent.variables | {"ANTHROPIC_BASE_URL": PROXY, "ANTHROPIC_AUTH_TOKEN": TOKEN}
    return replace(agent, variables=variables, files={".claude/settings.json": json.dumps(settings)})


def _codex(built_in):
    agent = codex("", f"{PROXY}/v1", built_in)
    files = {name: text.replace('"tides"', '"gpt-5.5"') for name, text in agent.files.items()}
    return replace(agent, variables={"CODEX_API_KEY": TOKEN}, files=files)


_COMPANY = {"url": f"https://{COMPANY}/v1", "api_key_env": "OPENAI_API_KEY"}
TRANSLATED = (
    Translated("translated-claude-chat", _claude(), {COMPANY: "chat"}, _COMPANY),
    Translated("translated-claude-overflow", _claude(), {COMPANY: "chat"}, _COMPANY | {"api": "chat"}, overflows=True),
    Translated("translated-claude-responses", _claude(), {COMPANY: "responses"}, _COMPANY | {"api": "responses"}),
    Translated("translated-codex-chat", _codex(built_in=True), {COMPANY: "chat"}, _COMPANY),
    Translated("translated-claude-outage", _claude(), {ANTHROPIC: "messages", "localhost": "chat"}),
    Translated("translated-codex-outage", _codex(built_in=False), {OPENAI: "responses", ANTHROPIC: "messages"}),
)


@dataclass
class LongTask(Task):
    """The script of every host in one run. It knows its place from the history, so it answers any retry."""

    run: Translated | None = None
    work: Path = Path()
    #: For each turn, the hosts that gave some of its reply, in order.
    authors: dict[int, list[str]] = field(default_factory=dict)
    wrong: list[str] = field(default_factory=list)

    def __call__(self, request):
        host = request.headers["Host"].partition(":")[0]
        api = self.run.speaks.get(host)
        if not api or request.method != "POST" or not request.path.partition("?")[0].endswith(TELLERS[api].path):
            return body(b"404 page not found", 404, content_type="text/plain")
        teller, history = TELLERS[api], json.dumps(request.json.get("messages") or request.json["input"])
        tools = {
            one.get("function", one).get("name"): one.get("function", one) for one in request.json.get("tools", ())
        }
        turn = self._turn_of(history)
        if turn != 4 and not tools.keys() & {"Bash", "exec_command"}:
            return self._told(teller, request, Said("Tides", id="aside"))
        self.turns.append(request)
        self._check(request, host, history, turn)
        is_first_vendor = self.run.upstream is None and host == next(iter(self.run.speaks))
        if is_first_vendor and turn < 3 and "cut" in self.played:
            return error(503, "The service is unavailable.")
        if refusal := self._refused(api, request, history, turn):
            return refusal
        if host not in (authors := self.authors.setdefault(turn, [])):
            authors.append(host)
        return self._reply(teller, request, tools, turn, f"{host.split('.')[-2:][0]}{len(self.turns)}")

    def _turn_of(self, history):
        if _ASKS_FOR_A_SUMMARY.search(history):
            return 4
        return (
            5
            if SUMMARY in history or "echo low" in history
            else 3
            if "title.txt" in history
            else 2
            if "echo high" in history
            else 1
        )

    def _reply(self, teller, request, tools, turn, id):
        shell, image, title = (
            tools.get("Bash") or tools.get("exec_command"),
            self.work / "chart.png",
            self.work / "title.txt",
        )
        if turn == 1:
            look = ("Read", {"file_path": str(image)}) if "Read" in tools else ("view_image", {"path": str(image)})
            calls = self._call(shell, "echo high | tee -a tides.txt"), (look[0], json.dumps(look[1]))
            return self._say(teller, _as_text(request), LEAD_IN, calls, id, "cut", RESET)
        if turn == 2:
            patch = {"input": f"*** Begin Patch\n*** Add File: title.txt\n+{TITLE}*** End Patch\n"}
            name, given = (
                ("Write", {"file_path": str(title), "content": TITLE}) if "Write" in tools else ("apply_patch", patch)
            )
            if self._plays("leak"):
                leaked = f"<tool_call>\n{json.dumps({'name': name, 'arguments': given})}\n</tool_call>"
                return stream(teller.events(Said(leaked, THOUGHT, id=id)))
            return stream(teller.events(Said("", f"{THOUGHT} ({id})", ((name, json.dumps(given)),), id=id)))
        if turn == 3:
            used = 20 if self.run.overflows else 990_000
            return stream(
                teller.events(
                    Said("", "", (self._call(shell, "echo low | tee -a tides.txt"),), id=id, prompt_tokens=used)
                )
            )
        if turn == 4:
            return self._told(teller, request, Said(f"<summary>{SUMMARY}</summary>", id=id))
        return self._say(teller, _as_text(request), ANSWER, (), id, "stall", HANG)

    def _told(self, teller, request, said):
        return stream(teller.events(said)) if request.json.get("stream") else body(teller.whole(said))

    def _refused(self, api, request, history, turn):
        if turn == 5 and SUMMARY not in history:
            return body(_OVERFLOW, 400)
        if api == "chat" and (refusal := VENDORS["deepseek"].refusal(request.json)):
            return body(refusal[1], refusal[0])
        if turn == 3 and "refusal" in self.faults and (refusal := self._refusal(api, request, history)):
            self.played.add("refusal")
            return refusal
        return None

    def _check(self, request, host, history, turn):
        own = host.split(".")[-2:][0]
        writers = set(re.findall(r"(?:sealed-|write\. \()([a-z]+)", history))
        found = {
            "the proxy's marks or the team's token reached a provider": "streamward:" in history
            or TOKEN in str(request.headers),
            "another vendor's reasoning reached a provider": bool(writers - {own}),
            "a provider got no key": host != "localhost" and KEY not in str(request.headers),
            "the image is not in the history as an image": turn in (2, 3) and len(_AS_AN_IMAGE.findall(history)) != 1,
            "the first sentence is not in the history once and whole": turn in (2, 3)
            and (history.count(LEAD_IN), history.count(LEAD_IN[:30])) != (1, 1),
        }
        self.wrong += [f"turn {turn}: {what}" for what, is_so in found.items() if is_so]


def _as_text(request):
    """The request with each message's text blocks as one string, which is all that the scripted model reads."""
    data = request.json
    for message in data.get("messages", ()):
        if isinstance(message["content"], list) and all(block["type"] == "text" for block in message["content"]):
            message["content"] = "".join(block["text"] for block in message["content"])
    return replace(request, body=json.dumps(data).encode())


async def try_translated(run: Translated, installed: Path, home: Path) -> list[str]:
    """Returns what went wrong. What the agent and the proxy printed is left in `home`."""
    command, variables, tls = settle_in(run.agent, installed, home)
    (work := home / "work").joinpath("chart.png").write_bytes(b64decode(_PIXELS))
    if run.upstream:
        config = yaml.safe_dump(
            {"upstreams": {"main": run.upstream}, "access": {"token_env": "STREAMWARD_TOKEN"}, "race": 4}
        )
    else:
        config = re.search(r"```yaml\n(.*?)```", RECIPE.read_text(), re.DOTALL)[1]
    (file := home / "streamward.yaml").write_text(config)
    faults = frozenset(("cut", "leak", "refusal", "stall") if run.upstream else ("cut",))
    task = LongTask(True, faults, run=run, work=work)
    secrets = {"STREAMWARD_TOKEN": TOKEN, "ANTHROPIC_API_KEY": KEY, "OPENAI_API_KEY": KEY}
    serving = started(home, "serve", "--config", file, SSL_CERT_FILE=variables["SSL_CERT_FILE"], **secrets)
    async with providers(task, tls), serving as proxy:
        await proxy.base_url()
        status = await _run_agent(command, variables, home)
        proxy.process.terminate()
        _, out, err = await proxy.ended()
    (home / "proxy").write_text(out + err)
    (home / "turns.json").write_text(json.dumps([turn.json for turn in task.turns], indent=1))
    first, spare = (*run.speaks, None)[:2]
    authors = {1: [first, spare], 2: [spare]} if spare else {}
    compared = {
        "exit status": (status, 0),
        "faults played": (task.played, task.faults),
        "who wrote each turn": (task.authors, {turn: authors.get(turn, [first]) for turn in range(1, 6)}),
        "answers shown whole": (" ".join((home / "out").read_text().split()).count(ANSWER), 1),
        "files": ([_text_of(work / name) for name in ("tides.txt", "title.txt")], [NOTES, TITLE]),
        # Agents retry too, and only the proxy's log shows that none of them had to.
        "turns that failed": (len(re.findall(r" [0-9a-f]{16} failed ", out + err)), int(run.overflows)),
    }
    return [
        *dict.fromkeys(task.wrong),
        *(f"{what}: {got!r}, expected {due!r}" for what, (got, due) in compared.items() if got != due),
    ]


def _text_of(file):
    return file.read_text() if file.exists() else ""


async def _run_agent(command, variables, home):
    with (home / "typed").open() as typed, (home / "out").open("w") as out, (home / "err").open("w") as err:
        process = await asyncio.create_subprocess_exec(
            *command, env=variables, cwd=home / "work", stdin=typed, stdout=out, stderr=err, start_new_session=True
        )
    try:
        with suppress(TimeoutError):
            await asyncio.wait_for(process.wait(), _PATIENCE)
        return process.returncode
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, 9)
        await process.wait()
