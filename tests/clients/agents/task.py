"""A scripted model that leads an agent through a task, with a fault in each turn.

    1. a sentence that is cut, then a call      2. a call that is leaked as text
    3. a history that is refused, then an answer that stalls

An agent with no tools has turns 1 and 3. The model knows its place from the history, so it answers any retry.
"""

import json
import re
from dataclasses import dataclass, field

from streamward.demo.provider import Received
from streamward.demo.script import HANG, RESET, Reply, body, error, split, stream
from support.models import conversation, obedient
from support.native import GEMINI
from support.tellers import TELLERS, Said

KEY = "dummy-key-of-this-vendor"
PROMPT, FOLLOW_UP = "Note the tides in a file.", "Why are there two?"
LEAD_IN = "I will write the high tide down first, and the low tide after it, each on a line of its own."
ANSWER = "The tide turns twice a day because the Moon pulls harder on the near side of the Earth than on the far side."
THOUGHT = "One line is left to write."
#: What the agent's file must hold in the end, if it ran each command once.
NOTES = "high\nlow\n"
_COMMANDS = "echo high | tee -a tides.txt; env > variables.txt", "echo low | tee -a tides.txt"
_SHELLS = ("Bash", "bash", "exec_command", "run_shell_command", "shell")
_RESULT = re.compile(r'"role": "tool"|"type": "(?:tool_result|function_call_output)"|"functionResponse\\"')
_BAD_SIGNATURE = "messages.3.content.0: Invalid `signature` in `thinking` block"
_PART = 60


def _pieces_before(events: list[bytes], text: str) -> int:
    first, second = (json.dumps(piece).encode() for piece in split(text)[:2])
    return next(at for at, event in enumerate(events) if first in event and second in events[at + 1])


@dataclass
class Task:
    """The provider's script for one agent."""

    has_tools: bool
    #: The faults to play. Each is played once, but a refused history is refused every time.
    faults: frozenset[str]
    #: How long the first call's arguments take to write.
    call_seconds: float = 0
    played: set[str] = field(default_factory=set)
    #: The requests that belong to the task, and not to a title or the like.
    turns: list[Received] = field(default_factory=list)

    def __call__(self, request: Received) -> Reply:
        path = request.path.partition("?")[0]
        dialect = next((name for name, teller in TELLERS.items() if path.endswith(teller.path)), None)
        dialect = "gemini" if path.endswith("enerateContent") else dialect
        if dialect is None or request.method != "POST":
            return error(404, "No such page")
        teller, history = TELLERS.get(dialect, GEMINI), json.dumps(conversation(request))
        entries = request.json.get("tools") or ()
        tools = (
            tool for entry in entries for tool in entry.get("functionDeclarations", [entry.get("function", entry)])
        )
        shell = next((tool for tool in tools if tool.get("name") in _SHELLS), None)
        if PROMPT not in history or (self.has_tools and not shell):
            aside, is_streamed = Said("Tides", id="aside"), request.json.get("stream") or ":stream" in path
            return stream(teller.events(aside)) if is_streamed else body(teller.whole(aside))
        self.turns.append(request)
        id, results = str(len(self.turns)), len(_RESULT.findall(history))
        if results > 1 or FOLLOW_UP in history:
            if "refusal" in self.faults and (refusal := self._refusal(dialect, request, history)):
                self.played.add("refusal")
                return refusal
            return self._say(teller, request, ANSWER, (), id, "stall", HANG)
        if not results:
            calls = (self._call(shell, _COMMANDS[0]),) if shell else ()
            return self._say(teller, request, LEAD_IN, calls, id, "cut", RESET)
        name, arguments = call = self._call(shell, _COMMANDS[1])
        if self._plays("leak"):
            leaked = f'<tool_call>\n{{"name": "{name}", "arguments": {arguments}}}\n</tool_call>'
            return stream(teller.events(Said(leaked, THOUGHT, id=id)))
        events = teller.events(Said("", THOUGHT, (call,), id=id))
        return stream([event.replace(b'"call_0"', b'"call_1"') for event in events])

    def _plays(self, fault: str) -> bool:
        is_due = fault in self.faults - self.played
        self.played |= {fault} & self.faults
        return is_due

    def _say(self, teller, request, text, calls, id, fault, step) -> Reply:
        events = teller.events(Said(obedient(text, request), calls=calls, id=id))
        if self._plays(fault):
            return stream(events[: _pieces_before(events, text) + len(split(text[:_PART]))], step)
        if calls and self.call_seconds and teller is not GEMINI:  # whose calls come whole
            start, count = _pieces_before(events, calls[0][1]), len(split(calls[0][1]))
            slowly = ([self.call_seconds / count, event] for event in events[start : start + count])
            return stream(events[:start], *slowly, events[start + count :])
        return stream(events)

    def _call(self, shell: dict, command: str) -> tuple[str, str]:
        schema = shell.get("parameters") or shell.get("parametersJsonSchema") or shell["input_schema"]
        known = {
            "command": command,
            "cmd": command,
            "description": "Note a tide",
            "is_background": False,
            "timeout": 60,
        }
        if self.call_seconds:  # a long call has many pieces, so that the provider is never silent for long
            known["command"] = known["cmd"] = f"{command} # " + " ".join(map(str, range(1000, 1200)))
        return shell["name"], json.dumps({name: known[name] for name in schema["required"]})

    def _refusal(self, dialect: str, request: Received, history: str) -> Reply | None:
        """Something in the history that the agent had every reason to send."""
        messages = conversation(request)
        if dialect == "messages" and "sealed-" in history:
            problem = {"type": "invalid_request_error", "message": _BAD_SIGNATURE}
            return body({"type": "error", "error": problem}, 400)
        if dialect == "gemini" and "c2VhbGVk" in history:  # "sealed", in base64
            return body(
                {"error": {"code": 400, "message": "Corrupted thought signature.", "status": "INVALID_ARGUMENT"}}, 400
            )
        if dialect == "responses" and (item := next((m for m in messages if m.get("encrypted_content")), None)):
            problem = f"The encrypted content for item {item.get('id')} could not be verified."
            return error(400, problem, "invalid_encrypted_content")
        ids = (call["id"] for message in messages for call in message.get("tool_calls") or ())
        if bad := next((id for id in ids if not re.fullmatch(r"[a-zA-Z0-9]{9}", id)), None):
            return error(400, f"Tool call id was {bad} but must be a-z, A-Z, 0-9, with a length of 9.")
        if not self.has_tools and any(message["role"] == "system" for message in messages):
            return error(400, "System role not supported")
        return None


class Chat:
    """The provider's script for a conversation in a terminal: one answer to each prompt that is expected."""

    def expect(self, prompt: str, is_cut: bool) -> str:
        """Waits for this prompt, whose first answer is cut if `is_cut`."""
        self._prompt, self._is_cut, self._is_answered = prompt, is_cut, False
        return prompt

    async def has_answered(self) -> bool:
        return self._is_answered

    def __call__(self, request: Received) -> Reply:
        teller = next((one for one in TELLERS.values() if request.path.partition("?")[0].endswith(one.path)), None)
        if teller is None or request.method != "POST":
            return error(404, "No such page")
        history = json.dumps(conversation(request))
        if self._prompt not in history or not any(f'"{shell}"' in request.body.decode() for shell in _SHELLS):
            aside = Said("Tides", id="aside")
            return stream(teller.events(aside)) if request.json.get("stream") else body(teller.whole(aside))
        events = teller.events(Said(obedient(ANSWER, request)))
        was_cut, self._is_cut, self._is_answered = self._is_cut, False, True
        return (
            stream(events[: _pieces_before(events, ANSWER) + len(split(ANSWER[:_PART]))], RESET)
            if was_cut
            else stream(events)
        )
