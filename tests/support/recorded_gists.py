"""What each recorded reply says, read without the proxy's code. Replies that failed or were cut are left out."""

import json
import re
from dataclasses import asdict, dataclass

from support.simulation import SHARED, payloads
from support.tellers import TELLERS
from support.translating import APIS, Gist, gist, parsed
from support.wire_tools import accumulated

_EXCHANGES = SHARED / "recordings" / "exchanges.jsonl"
_THINK = re.compile(r"\s*<think>(.*?)(?:</think>|\Z)", re.DOTALL)
_CUT = ("length", "content_filter")


@dataclass
class Recording:
    name: str
    api: str
    wire: bytes
    is_stream: bool
    gist: Gist

    def differences(self, client, wire):
        """Names what a client of another API got wrong. Reasoning may come in tags or apart."""
        try:
            told = _untagged(gist(client, _folded(client, wire) if self.is_stream else json.loads(wire)))
        except Exception:
            return ["reply"]
        due = asdict(self.gist)
        return [key for key, value in asdict(told).items() if value != due[key] and (due[key] or key != "tokens")]


def _rows():
    for line in _EXCHANGES.read_text().splitlines() if _EXCHANGES.exists() else ():
        row = json.loads(line)
        api = next((api for api in APIS if row["path"].partition("?")[0].endswith(TELLERS[api].path)), None)
        if api and int(row["status"]) == 200:
            yield row["file"].split("testdata/")[-1], api, row


def requests():
    """Yields the name, API and body of each request that its provider took."""
    return ((name, api, json.loads(row["request"])) for name, api, row in _rows())


def replies():
    files = [
        (file.name, api, file.read_bytes())
        for api in APIS
        for file in sorted((SHARED / "recordings" / api).glob("*.sse"))
    ]
    for name, api, wire in [*files, *((name, api, row["body"].encode()) for name, api, row in _rows())]:
        is_stream = not wire.lstrip().startswith(b"{")
        try:
            events = payloads(wire) if is_stream else [json.loads(wire)]
            if any(event.get("error") or event.get("type") in ("error", "response.failed") for event in events):
                continue
            said = _chat_gist(events) if api == "chat" else gist(api, _folded(api, wire) if is_stream else events[0])
        except Exception:  # the official SDK cannot read it either
            continue
        if said.ending and (said.text.strip() or said.calls or said.ending in _CUT):
            yield Recording(name, api, wire, is_stream, _untagged(said))


def _folded(api, wire):
    """The SDKs' helpers raise on an answer that was cut, so the last event or the chunks are read for that."""
    if api == "responses" and b'"response.incomplete"' in wire:
        return payloads(wire)[-1]["response"]
    try:
        return accumulated(api, wire)
    except Exception as error:
        if type(error).__name__ not in ("LengthFinishReasonError", "ContentFilterFinishReasonError"):
            raise
        return error.completion.model_dump(warnings=False)


def _untagged(said):
    if tagged := _THINK.match(said.text):
        said.reasoning, said.text = said.reasoning + tagged[1], said.text[tagged.end() :]
    said.text, said.reasoning = said.text.strip(), said.reasoning.strip()
    if said.ending not in _CUT:
        said.ending = "tool_calls" if said.calls and said.ending != "stop" else "stop"
    return said


def _chat_gist(chunks):
    """The SDK cannot fold what many servers of this API send, such as Mistral's lists of parts."""
    said, calls, current, ids = Gist(ending=""), {}, {}, {None, ""}
    for chunk in chunks:
        for choice in (one for one in chunk.get("choices") or () if not one.get("index")):
            delta = choice.get("delta") or choice.get("message") or {}
            content = delta.get("content") or delta.get("refusal") or ""
            for part in content if isinstance(content, list) else [{"text": content}]:
                said.text += part.get("text", "")
                said.reasoning += "".join(one["text"] for one in part.get("thinking", ()))
            details = "".join(one.get("text") or "" for one in delta.get("reasoning_details") or ())
            said.reasoning += delta.get("reasoning_content") or delta.get("reasoning") or details
            for at, call in enumerate(delta.get("tool_calls") or choice.get("tool_calls") or ()):
                key, function = at if "message" in choice else call.get("index", call.get("id")), call["function"]
                current[key] = len(calls) if call.get("id") not in ids or key not in current else current[key]
                ids.add(call.get("id"))
                known = calls.setdefault(current[key], ["", ""])
                known[0], known[1] = known[0] or function.get("name"), known[1] + (function.get("arguments") or "")
            said.ending = choice.get("finish_reason") or said.ending
        if (usage := chunk.get("usage")) and usage.get("prompt_tokens"):
            cached = (usage.get("prompt_tokens_details") or {}).get("cached_tokens") or usage.get(
                "prompt_cache_hit_tokens"
            )
            output = max(usage.get("total_tokens", 0) - usage["prompt_tokens"], usage.get("completion_tokens") or 0)
            said.tokens = (
                usage["prompt_tokens"],
                min(cached or usage.get("cached_tokens") or 0, usage["prompt_tokens"]),
                output,
            )
    said.calls = [(name, parsed(arguments)) for name, arguments in calls.values() if name]
    said.ending = "tool_calls" if said.calls and said.ending == "stop" else said.ending
    return said
