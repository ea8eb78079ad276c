"""Conversations that are valid for a vendor, and the ways in which clients damage them."""

import copy
import json
import random
from dataclasses import dataclass, field

from support.vendors import FOREIGN, VENDORS

SCHEMA = {"type": "object", "properties": {"path": {"type": "string"}}, "required": ["path"]}
#: What real tools offer, and some provider refuses.
SCHEMAS = {
    "union at the root": {"anyOf": [SCHEMA, {"type": "object", "properties": {"glob": {"type": "string"}}}]},
    "no properties": {"type": "object"},
    "no type": {"properties": {"paths": {"type": "array"}}},
    "type list": {"type": "object", "properties": {"path": {"type": ["string", "null"]}}},
    "pattern": {"type": "object", "properties": {"path": {"type": "string", "pattern": "\\S"}}},
    "references": {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "type": "object",
        "additionalProperties": False,
        "properties": {"tree": {"$ref": "#/definitions/node", "description": "Where to start."}},
        "definitions": {
            "node": {
                "type": "object",
                "properties": {"kind": {"const": "dir"}, "children": {"items": {"$ref": "#/definitions/node"}}},
            }
        },
    },
}
SETTINGS = {
    "max_tokens": {"max_tokens": 4096},
    "max_completion_tokens": {"max_completion_tokens": 4096},
    "huge limit": {"max_tokens": 64000},
    "sampling": {"temperature": 0.2, "top_p": 0.9},
    "penalties": {"presence_penalty": 0.5, "frequency_penalty": 0.5},
    "effort": {"reasoning_effort": "xhigh"},
    "cache key": {"prompt_cache_key": "k", "user": "u"},
}
_OTHER_SETTINGS = {
    "messages": {
        "huge limit": SETTINGS["huge limit"],
        "sampling": SETTINGS["sampling"],
        "effort": {"output_config": {"effort": "xhigh"}},
        "budget": {"thinking": {"type": "enabled", "budget_tokens": 4096}},
    },
    "responses": {"sampling": {"temperature": 0.2}},
}


@dataclass
class Conversation:
    """Turns in no dialect: {role, text}, with `calls` and `signature` for the model and `id` for a tool."""

    turns: list
    schema: dict = field(default_factory=lambda: SCHEMA)
    settings: dict = field(default_factory=dict)

    def said(self):
        """What the user and the tools said, as it must survive."""
        texts = [turn["text"] for turn in self.turns if turn["role"] != "assistant"]
        return [text.replace("\ud83d", "") for text in texts if text.strip()]

    def request(self, vendor):
        request = {"model": "m", "stream": True} | _WRITERS[vendor.dialect](self, vendor.name) | self.settings
        return json.loads(json.dumps(request))


def valid(rng, rounds, ends_in_result=False):
    turns = [{"role": "system", "text": "Be brief."}]
    for n in range(rounds):
        turns.append({"role": "user", "text": f"<ask {n}>"})
        for step in range(rng.choice([1, 1, 2] if n in (0, rounds - 1) else [0, 1, 2])):
            ids = [f"c{n:04}s{step}n{k}" for k in range(rng.choice([1, 1, 2, 3]))]
            calls = [{"id": id, "name": "ls", "arguments": json.dumps({"path": id})} for id in ids]
            turns.append(
                {"role": "assistant", "text": rng.choice(["", "Looking."]), "calls": calls, "signature": "own"}
            )
            turns += [{"role": "tool", "id": id, "text": f"<out {id}>"} for id in ids]
        if not (ends_in_result and n == rounds - 1):
            turns.append({"role": "assistant", "text": f"Answer {n}.", "signature": "own"})
    return Conversation(turns if ends_in_result else [*turns, {"role": "user", "text": "<ask last>"}])


def _chat(conversation, vendor):
    messages = []
    for turn in conversation.turns:
        text = [{"type": "text", "text": turn["text"]}] if turn.get("parts") else turn["text"]
        message = {"role": turn["role"], "content": text} | turn.get("notes", {})
        if turn["role"] == "tool":
            message["tool_call_id"] = turn["id"]
        if "calls" in turn:
            message["content"] = text or None
            message["tool_calls"] = [
                {"id": c["id"], "type": "function", "function": {"name": c["name"], "arguments": c["arguments"]}}
                for c in turn["calls"]
            ]
            if vendor in ("deepseek", "moonshot") and turn.get("signature") == "own":
                message["reasoning_content"] = "Hm."
            if vendor == "gemini" and turn.get("signature") and turn["calls"]:
                message["tool_calls"][0]["extra_content"] = {"google": {"thought_signature": turn["signature"]}}
        messages.append(message)
    tool = {"type": "function", "function": {"name": "ls", "description": "Lists.", "parameters": conversation.schema}}
    return {"messages": messages, "tools": [tool]}


def _signed(turn, at, vendor):
    return f"{vendor}-{at}" if turn["signature"] == "own" else f"{turn['signature']}-{at}"


def _messages(conversation, vendor):
    (system, *turns), messages = conversation.turns, []
    for at, turn in enumerate(turns):
        content = [{"type": "text", "text": turn["text"]}] if turn["text"] or not turn.get("calls") else []
        if turn.get("signature"):
            content.insert(0, {"type": "thinking", "thinking": "Hm.", "signature": _signed(turn, at, vendor)})
        for call in turn.get("calls", []):
            given = json.loads(call["arguments"]) if call["arguments"].endswith("}") else call["arguments"]
            content.append({"type": "tool_use", "id": call["id"], "name": call["name"], "input": given})
        if turn["role"] == "tool":
            content = [{"type": "tool_result", "tool_use_id": turn["id"], "content": turn["text"]}]
        role = {"tool": "user", "developer": "system"}.get(turn["role"], turn["role"])
        if turn["role"] == "tool" and messages and messages[-1]["role"] == "user":
            messages[-1]["content"] += content
        else:
            messages.append({"role": role, "content": content})
    tools = [{"name": "ls", "input_schema": conversation.schema}]
    thinking = {"type": "enabled", "budget_tokens": 1024}
    return {"system": system["text"], "messages": messages, "tools": tools, "max_tokens": 4096, "thinking": thinking}


def _responses(conversation, vendor):
    items = []
    for at, turn in enumerate(conversation.turns):
        if turn["role"] == "tool":
            items.append({"type": "function_call_output", "call_id": turn["id"], "output": turn["text"]})
        elif turn["role"] != "assistant":
            items.append({"role": turn["role"], "content": [{"type": "input_text", "text": turn["text"]}]})
        else:
            suffix = f"{at}_reasoned" if "signature" in turn else f"{at}"
            if turn.get("signature"):
                sealed = {} if turn.get("unsealed") else {"encrypted_content": _signed(turn, at, "openai")}
                items.append({"type": "reasoning", "id": f"rs_{at}", "summary": []} | sealed)
            if turn["text"]:
                content = [{"type": "output_text", "text": turn["text"]}]
                items.append({"type": "message", "id": f"msg_{suffix}", "role": "assistant", "content": content})
            for k, call in enumerate(turn.get("calls", [])):
                named = {"call_id": call["id"], "name": call["name"], "arguments": call["arguments"]}
                items.append({"type": "function_call", "id": f"fc_{k}_{suffix}"} | named)
    return {
        "input": items,
        "store": False,
        "tools": [{"type": "function", "name": "ls", "parameters": conversation.schema}],
    }


_WRITERS = {"chat": _chat, "messages": _messages, "responses": _responses}


def _one(rng, turns, fits):
    """The position of a turn that fits. An earlier damage may have left none."""
    return rng.choice([at for at, turn in enumerate(turns) if at and fits(turn)])


def _result(turn):
    return turn["role"] == "tool"


def _calling(turn):
    return turn.get("calls")


def _asking(turn):
    return turn["role"] == "user"


def _change_id(turns, at, new):
    old, turns[at]["calls"][0]["id"] = turns[at]["calls"][0]["id"], new
    for turn in turns[at:]:
        if turn.get("id") == old:
            turn["id"] = new


def _interrupt(rng, turns):
    at = _one(rng, turns, _calling)
    end = next((end for end in range(at, len(turns)) if _asking(turns[end])), len(turns))
    turns[at + 1 : end] = [{"role": "user", "text": "<ask again>"}] * (end == len(turns))


def _late(rng, turns):
    result = turns.pop(at := _one(rng, turns, _result))
    turns.insert(next((end + 1 for end in range(at, len(turns)) if _asking(turns[end])), len(turns)), result)


def _repeat_result(rng, turns):
    at = _one(rng, turns, _result)
    turns.insert(at + 1, turns[at] | rng.choice([{}, {"text": f"<out again {at}>"}]))


def _repeat_id(rng, turns):
    first = next(turn for turn in turns if _calling(turn))
    _change_id(turns, _one(rng, turns, lambda turn: _calling(turn) and turn is not first), first["calls"][0]["id"])


def _edit(fits, **changes):
    return lambda rng, turns: turns[_one(rng, turns, fits)].update(changes)


def _edit_call(**changes):
    return lambda rng, turns: turns[_one(rng, turns, _calling)]["calls"][0].update(changes)


def _insert(*added):
    def insert(rng, turns):
        at = _one(rng, turns, _asking) + 1
        turns[at:at] = copy.deepcopy(added)

    return insert


def _every_call(**changes):
    return lambda rng, turns: [turn.update(changes) for turn in turns if _calling(turn)]


_GO_ON = {"role": "user", "text": "<ask more>"}
DAMAGES = {
    "interrupted call": _interrupt,
    "lost result": lambda rng, turns: turns.pop(_one(rng, turns, _result)),
    "lost call": lambda rng, turns: turns.pop(_one(rng, turns, _calling)),
    "late result": _late,
    "text before a result": lambda rng, turns: turns.insert(_one(rng, turns, _result), dict(_GO_ON)),
    "repeated result": _repeat_result,
    "repeated id": _repeat_id,
    "foreign id": lambda rng, turns: _change_id(turns, _one(rng, turns, _calling), f"functions.ls:{rng.random()}"),
    "long id": lambda rng, turns: _change_id(turns, _one(rng, turns, _calling), f"call_{rng.getrandbits(280):x}"),
    "cut arguments": _edit_call(arguments='{"path": "sr'),
    "nameless call": _edit_call(name="", arguments="{}"),
    "debris in a name": _edit_call(name="ls<|channel|>commentary"),
    "empty list of calls": _edit(lambda turn: turn["text"].startswith("Answer"), calls=[]),
    "empty answer": _insert({"role": "assistant", "text": ""}, _GO_ON),
    "reasoning alone": _insert({"role": "assistant", "text": "", "signature": "own"}, _GO_ON),
    "blank question": _edit(_asking, text=" "),
    "empty result": _edit(_result, text=""),
    "two questions": _insert(_GO_ON),
    "greeting first": lambda rng, turns: turns.insert(1, {"role": "assistant", "text": "Welcome."}),
    "late system": _insert({"role": "system", "text": "<rule late>"}),
    "developer": lambda rng, turns: turns[0].update(role="developer"),
    "text parts": _edit(_asking, parts=True),
    "half an emoji": _edit(_result, text="<out cut>\ud83d"),
    "foreign reasoning": _every_call(signature=FOREIGN),
    "lost reasoning": _every_call(signature=None),
    "unsealed reasoning": _every_call(unsealed=True),
    "an SDK's dump": _edit(
        _calling, notes={"refusal": None, "audio": None, "annotations": [], "reasoning_content": "Hm."}
    ),
}


def settings_for(vendor):
    return _OTHER_SETTINGS.get(vendor.dialect, SETTINGS)


def kinds_for(vendor):
    return [*DAMAGES, *SCHEMAS, *settings_for(vendor)]


def damage(conversation, kind, vendor, rng):
    if kind in SCHEMAS:
        conversation.schema = SCHEMAS[kind]
    elif kind in DAMAGES:
        try:
            DAMAGES[kind](rng, conversation.turns)
        except (IndexError, StopIteration):
            return  # nothing is left to damage in this way
    else:
        conversation.settings |= settings_for(vendor)[kind]


def damaged_once(vendor, kind):
    rng = random.Random(kind)
    conversation = valid(rng, 2, ends_in_result=True)
    damage(conversation, kind, vendor, rng)
    return conversation


def refused_cases():
    """Each kind of damage, once for each vendor that refuses it."""
    for vendor in VENDORS.values():
        for kind in kinds_for(vendor):
            if vendor.refusal((conversation := damaged_once(vendor, kind)).request(vendor)):
                yield vendor, kind, conversation
