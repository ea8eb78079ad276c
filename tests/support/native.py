"""Requests and replies in Ollama's and Gemini's own APIs, and what a client makes of a reply."""

import json
from base64 import b64encode
from dataclasses import dataclass, field

from streamward.demo.script import Reply, body, split, stream
from streamward.wire.dialects import dialect_at
from support.simulation import payloads, simulate
from support.tellers import Said

SCHEMA = {"type": "object", "properties": {"cmd": {"type": "string"}}, "required": ["cmd"]}


@dataclass
class Heard:
    text: str = ""
    reasoning: str = ""
    calls: list = field(default_factory=list)
    finishes: list = field(default_factory=list)
    error: str | None = None
    mark: dict | None = None


class Form:
    """One way to ask one API. It is also a `Teller`."""

    keep_alive = b""

    def __init__(self, name, path, whole_path=None):
        self.name, self.path, self.whole_path = name, path, whole_path or path

    def __repr__(self):
        return self.name

    def events(self, said):
        return self.framed(self.objects(said))

    def reply(self, said, streamed=True):
        return stream(self.events(said)) if streamed else body(self.whole(said))

    def turn(self, *replies, streamed=True, request=None, **settings):
        path = self.path if streamed else self.whole_path
        scripts = [self.reply(one, streamed) if isinstance(one, Said) else one for one in replies]
        request = request or self.request(streamed=streamed)
        return simulate(*scripts, request=request, dialect=dialect_at(path.partition("?")[0]), path=path, **settings)

    def cut(self, said, events, *faults) -> Reply:
        return stream(self.events(said)[:events], list(faults))

    def heard(self, result):
        heard = Heard()
        for event in self.parsed(result.wire) if result.head.is_stream else [json.loads(result.wire)]:
            heard.mark = event.get("streamward")
            if error := event.get("error"):
                heard.error = error if isinstance(error, str) else error["message"]
            else:
                self.hear(event, heard)
        return heard


class OllamaForm(Form):
    def request(self, prompt="Why?", streamed=True, tools=False, schema=None, **fields):
        said = {"prompt": prompt} if self.name == "generate" else {"messages": [{"role": "user", "content": prompt}]}
        offered = {"tools": [{"type": "function", "function": {"name": "run", "parameters": SCHEMA}}]} if tools else {}
        formatted = {"format": schema} if schema else {}
        return {"model": "m", **said, **offered, **formatted} | ({} if streamed else {"stream": False}) | fields

    def objects(self, said):
        lines = [self._line(thinking=piece) for piece in split(said.reasoning, said.size)]
        lines += [self._line(piece) for piece in split(said.text, said.size)]
        lines += [self._line(tool_calls=[call]) for call in self._calls(said)]
        return [*lines, self._line() | self._ending(said)]

    def whole(self, said):
        more = {key: value for key, value in (("thinking", said.reasoning), ("tool_calls", self._calls(said))) if value}
        return self._line(said.text, **more) | self._ending(said)

    def framed(self, objects):
        return [json.dumps(one).encode() + b"\n" for one in objects]

    def parsed(self, wire):
        return [json.loads(line) for line in wire.splitlines()]

    def error_event(self, message, code):
        return self.framed([{"error": message}])[0]

    def hear(self, event, heard):
        said = event if self.name == "generate" else event["message"]
        heard.text += said["response" if self.name == "generate" else "content"]
        heard.reasoning += said.get("thinking", "")
        heard.calls += [
            (call["function"]["name"], call["function"]["arguments"]) for call in said.get("tool_calls", [])
        ]
        heard.finishes += [event["done_reason"]] if event["done"] else []

    def _line(self, text="", **more):
        message = {"message": {"role": "assistant", "content": text, **more}}
        said = {"response": text, **more} if self.name == "generate" else message
        return {"model": "m", "created_at": "2027-01-04T10:00:00.123456Z", **said, "done": False}

    def _calls(self, said):
        return [
            {"id": f"call_{index}", "function": {"index": index, "name": name, "arguments": json.loads(arguments)}}
            for index, (name, arguments) in enumerate(said.calls)
        ]

    def _ending(self, said):
        counts = {"prompt_eval_count": said.prompt_tokens, "eval_count": said.output_tokens, "eval_duration": 10**9}
        return {"done": True, "done_reason": said.finish, **counts}


class GeminiForm(Form):
    def request(self, prompt="Why?", streamed=True, tools=False, schema=None, **fields):
        declared = {"name": "run", "parameters": json.loads(json.dumps(SCHEMA).replace("string", "STRING"))}
        offered = {"tools": [{"functionDeclarations": [declared]}]} if tools else {}
        config = {"thinkingConfig": {"includeThoughts": True}}
        config |= {"responseMimeType": "application/json", "responseJsonSchema": schema} if schema else {}
        return (
            {"contents": [{"role": "user", "parts": [{"text": prompt}]}], "generationConfig": config} | offered | fields
        )

    def objects(self, said):
        parts = self._parts(said, said.size)
        return [*(self.event([part], said) for part in parts), self.event([{"text": ""}], said, self._finish(said))]

    def whole(self, said):
        return self.event(self._parts(said, 10**9), said, self._finish(said))

    def framed(self, objects):
        if self.name == "gemini":
            return [b"data: %b\r\n\r\n" % json.dumps(one).encode() for one in objects]
        leads = [b"[", *[b"\n,\r\n"] * len(objects)]
        return [*(lead + json.dumps(one, indent=2).encode() for lead, one in zip(leads, objects, strict=False)), b"\n]"]

    def parsed(self, wire):
        if self.name != "gemini":
            return json.loads(wire)
        return payloads(wire) + [json.loads(line) for line in wire.splitlines() if line.startswith(b"{")]

    def error_event(self, message, code):
        error = json.dumps({"error": {"code": 503, "message": message, "status": "UNAVAILABLE"}}, indent=2).encode()
        return error + b"\n" if self.name == "gemini" else b",\r\n%b\n]" % error

    def hear(self, event, heard):
        for candidate in event.get("candidates", []):
            for part in candidate.get("content", {}).get("parts", []):
                if call := part.get("functionCall"):
                    heard.calls.append((call["name"], call["args"]))
                elif part.get("thought"):
                    heard.reasoning += part["text"]
                else:
                    heard.text += part.get("text", "")
            heard.finishes += (
                [word.lower().replace("max_tokens", "length")] if (word := candidate.get("finishReason")) else []
            )

    def event(self, parts, said=Said(), finish=None):  # noqa: B008
        candidate = {"content": {"parts": parts, "role": "model"}, "index": 0} | (
            {"finishReason": finish} if finish else {}
        )
        usage = {"promptTokenCount": said.prompt_tokens, "candidatesTokenCount": said.output_tokens}
        usage["totalTokenCount"] = sum(usage.values())
        usage["promptTokensDetails"] = [{"modality": "TEXT", "tokenCount": said.prompt_tokens}]
        return {"candidates": [candidate], "usageMetadata": usage, "modelVersion": "m", "responseId": said.id}

    def _parts(self, said, size):
        parts = [{"text": piece, "thought": True} for piece in split(said.reasoning, size)]
        parts += [{"text": piece} for piece in split(said.text, size)]
        calls = [{"functionCall": {"name": name, "args": json.loads(arguments)}} for name, arguments in said.calls]
        calls[:1] = [call | {"thoughtSignature": b64encode(said.signature.encode()).decode()} for call in calls[:1]]
        return parts + calls

    def _finish(self, said):
        return "STOP" if said.finish == "stop" else "MAX_TOKENS"


OLLAMA, GENERATE = OllamaForm("ollama", "/api/chat"), OllamaForm("generate", "/api/generate")
GEMINI = GeminiForm("gemini", "/v1beta/models/m:streamGenerateContent?alt=sse", "/v1beta/models/m:generateContent")
ARRAY = GeminiForm("array", "/v1beta/models/m:streamGenerateContent", GEMINI.whole_path)
FORMS = (OLLAMA, GENERATE, GEMINI, ARRAY)
