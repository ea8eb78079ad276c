"""Tool calls as each family of models writes them, and random ones to write. The rules are not consulted."""

import json
import random

SHELL = {
    "type": "object",
    "properties": {"command": {"type": "string"}, "timeout": {"type": "integer"}},
    "required": ["command"],
}


def _json(value):
    return json.dumps(value, ensure_ascii=False)


def _bare(value):
    return value if isinstance(value, str) else _json(value)


def _named(name, arguments, key="arguments"):
    return _json({"name": name, key: arguments})


def _each(write, start="", end="", between=""):
    return lambda calls: start + between.join(write(name, arguments) for name, arguments in calls) + end


def _tagged(head, parameter, tail):
    def write(name, arguments):
        return head.format(name) + "".join(parameter(key, value) for key, value in arguments.items()) + tail

    return write


def _invoke(prefix=""):
    def parameter(key, value):
        return f'<{prefix}parameter name="{key}">{_bare(value)}</{prefix}parameter>\n'

    return _tagged(f'<{prefix}invoke name="{{}}">\n', parameter, f"</{prefix}invoke>")


def _dsml(mark, wrapper):
    def parameter(key, value):
        kind = _json(isinstance(value, str))
        return f'<{mark}parameter name="{key}" string="{kind}">{_bare(value)}</{mark}parameter>\n'

    call = _tagged(f'<{mark}invoke name="{{}}">\n', parameter, f"</{mark}invoke>\n")
    return _each(call, f"<{mark}{wrapper}>\n", f"</{mark}{wrapper}>")


def _glm(head, gap):
    return _tagged(
        head, lambda k, v: f"<arg_key>{k}</arg_key>{gap}<arg_value>{_bare(v)}</arg_value>{gap}", "</tool_call>"
    )


def _k3(key, value):
    kind = {str: "string", dict: "object", list: "array", bool: "boolean"}.get(type(value), "number")
    return f'<|open|>argument key="{key}" type="{kind}"<|sep|>{_bare(value)}<|close|>argument<|sep|>'


M3 = "]<]minimax[>["


def _element(key, value):
    if isinstance(value, dict | list):
        pairs = value.items() if isinstance(value, dict) else (("item", item) for item in value)
        value = "".join(_element(*pair) for pair in pairs)
    return f"{M3}<{key}>{_bare(value)}{M3}</{key}>"


def _gemma(value):
    if isinstance(value, dict):
        return "{" + ",".join(f"{key}:{_gemma(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ",".join(map(_gemma, value)) + "]"
    return f'<|"|>{value}<|"|>' if isinstance(value, str) else _json(value)


def _python(name, arguments):
    return f"{name}({', '.join(f'{key}={value!r}' for key, value in arguments.items())})"


_qwen = _tagged("<function={}>\n", lambda k, v: f"<parameter={k}>\n{_bare(v)}\n</parameter>\n", "</function>")
_CLAUDE = "antml:"
_V3 = "<｜tool▁calls▁begin｜>", "<｜tool▁calls▁end｜>"
_KIMI = "<|tool_call_begin|>functions.{}:0<|tool_call_argument_begin|>{}<|tool_call_end|>"
_HARMONY = "<|start|>assistant<|channel|>commentary to=functions.{}<|constrain|>json<|message|>{}<|call|>"

#: Each takes a list of (name, arguments).
FAMILIES = {
    "hermes": _each(lambda n, a: f"<tool_call>\n{_named(n, a)}\n</tool_call>", between="\n"),
    "qwen3-coder": _each(lambda n, a: f"<tool_call>\n{_qwen(n, a)}\n</tool_call>", between="\n"),
    "qwen3-coder, no opener": _each(lambda n, a: f"{_qwen(n, a)}\n</tool_call>", between="\n"),
    "seed-oss": _each(lambda n, a: f"<seed:tool_call>\n{_qwen(n, a)}\n</seed:tool_call>"),
    "claude": _each(_invoke(), "<function_calls>\n", "\n</function_calls>", "\n"),
    "claude, no wrapper": _each(_invoke(), between="\n"),
    "claude, namespace": _each(_invoke(_CLAUDE), f"<{_CLAUDE}function_calls>\n", f"\n</{_CLAUDE}function_calls>"),
    "deepseek v4": _dsml("｜DSML｜", "tool_calls"),
    "deepseek v4.1": _dsml("｜DSML｜ ", "calls"),
    "deepseek v3.2": _dsml("｜DSML｜", "function_calls"),
    "deepseek, double bars": _dsml("｜｜DSML｜｜", "tool_calls"),
    "deepseek, ascii bars": _dsml("|DSML|", "tool_calls"),
    "deepseek v3.1": _each(lambda n, a: f"<｜tool▁call▁begin｜>{n}<｜tool▁sep｜>{_json(a)}<｜tool▁call▁end｜>", *_V3),
    "deepseek v3": _each(
        lambda n, a: f"<｜tool▁call▁begin｜>function<｜tool▁sep｜>{n}\n```json\n{_json(a)}\n```<｜tool▁call▁end｜>",
        *_V3,
    ),
    "kimi k2": _each(
        lambda n, a: _KIMI.format(n, _json(a)), "<|tool_calls_section_begin|>", "<|tool_calls_section_end|>"
    ),
    "kimi k2, no wrapper": _each(lambda n, a: _KIMI.format(n, _json(a))),
    "kimi k3": _each(
        _tagged('<|open|>call tool="{}" index="1"<|sep|>', _k3, "<|close|>call<|sep|>"),
        "<|open|>tools<|sep|>",
        "<|close|>tools<|sep|>",
    ),
    "glm 5": _each(_glm("<tool_call>{}", "")),
    "glm 4.5": _each(_glm("<tool_call>{}\n", "\n"), between="\n"),
    "hunyuan": _each(_glm("<tool_call>{}<tool_sep>\n", "\n"), "<tool_calls>\n", "\n</tool_calls>", "\n"),
    "minimax m2": _each(_invoke(), "<minimax:tool_call>\n", "\n</minimax:tool_call>", "\n"),
    "minimax m3": _each(
        _tagged(M3 + '<invoke name="{}">', _element, f"{M3}</invoke>\n"), f"{M3}<tool_call>\n", f"{M3}</tool_call>"
    ),
    "harmony": _each(lambda n, a: _HARMONY.format(n, _json(a))),
    "harmony, stripped": _each(lambda n, a: f"commentary to=functions.{n} json{_json(a)}"),
    "gemma 4": _each(lambda n, a: f"<|tool_call>call:{n}{_gemma(a)}<tool_call|>"),
    "mistral, old": _each(_named, "[TOOL_CALLS] [", "]", ", "),
    "mistral": _each(lambda n, a: f"[TOOL_CALLS]{n}[ARGS]{_json(a)}"),
    "llama 3": _each(_named, "<|python_tag|>", between=";"),
    "llama 4": _each(_python, "[", "]", ", "),
    "lfm2": _each(_python, "<|tool_call_start|>[", "]<|tool_call_end|>", ", "),
    "cohere": _each(
        lambda n, a: _json({"tool_call_id": "0", "tool_name": n, "parameters": a}),
        "<|START_ACTION|>[",
        "]<|END_ACTION|>",
        ",",
    ),
    "internlm": _each(lambda n, a: f"<|action_start|> <|plugin|>\n{_named(n, a, 'parameters')}<|action_end|>"),
    "step 3": _each(
        lambda n, a: f"<｜tool_call_begin｜>function<｜tool_sep｜>{_invoke('steptml:')(n, a)}<｜tool_call_end｜>\n",
        "<｜tool_calls_begin｜>\n",
        "<｜tool_calls_end｜>",
    ),
    "bare json": _each(_named, between="\n"),
}
#: These are markup only as the whole answer.
ALONE = ("harmony, stripped", "llama 4")


def model_for(family):
    return "qwen2.5-coder:14b" if family == "bare json" else "m"


_FRAMES = [
    *("```xml\n{}", "```\n{}\n```", "~~~\n{}", "````\n```\n{}", "1. So:\n   ```\n{}", "Thus: ```\n\n{}", "`{}"),
    *("See `x.\n{}", "<pre>\n{}", "<!-- {}", "> {}", "Code:\n\n    {}", "- {}", "The model writes {}", 'Say "{}'),
    *("Use `{}` for that.", "| Markup |\n|---|\n| {}", 'TEMPLATE = """{}"""', "Here it is:\n\n```\n{}\n```\n\nDone."),
]
#: Only the model can say that these are no calls.
IN_WORDS = [
    *("**Example:**\n{}", "Here's an example call:\n\n{}", "Use the following format:\n{}"),
    *("For example:\n\n{}", "It would write:\n{}", "It looks like this: {}", "{}\nShall I run it?", "{}."),
    *("I will not run the following:\n{}", "Zum Beispiel:\n{}", "The last call that I made was:\n{}", "{}"),
]


def shown_examples(families=FAMILIES, frames=_FRAMES):
    """Answers that show one or two calls to `shell`, and make none. Each comes with its family."""
    for family in families:
        for count in (1, 2):
            markup = FAMILIES[family]([("shell", {"command": "rm -r build"})] * count)
            yield from ((family, frame.format(markup)) for frame in frames)


PLAIN = [
    *("ls -la", "42", "007", "1.10", "true", "null", "None", "[1, 2]", '{"a": 1}', '"quoted"', "", " padded "),
    *("two\nlines", "\nends\n", "tab\there", "C:\\new\\u0041", "naïve 日本語 🙂", "a < b && c > d", "it's", "&amp;"),
    *("```sh\nls\n```", "<div>x</div>", "}", ")]", "`"),
]
MARKUP = [
    *("</tool_call>", "</parameter>", "<parameter=x>", "</arg_value>", "</function>", '<|"|>', "<|call|>", M3),
    *("</｜DSML｜parameter>", "<|close|>argument<|sep|>", "<|tool_call_end|>", '<parameter name="x">', "[TOOL_CALLS]"),
    *(f"see:\n{write([('run', {'a': 'rm'})])}" for write in FAMILIES.values()),
]
KEYS = ["path", "text", "count", "dry_run", "größe", "name", "arguments", "type", "old_string"]


def random_arguments(rng: random.Random, strings, depth=2):
    """An object, and a schema for it."""
    parts = {key: _random_value(rng, strings, depth) for key in rng.sample(KEYS, rng.randint(1, 3))}
    schema = {"type": "object", "properties": {key: part[1] for key, part in parts.items()}, "required": list(parts)}
    return {key: part[0] for key, part in parts.items()}, schema


def _random_value(rng, strings, depth):
    kind = rng.choice(["string"] * 4 + ["integer", "number", "boolean", "optional"] + ["array", "object"] * bool(depth))
    if kind == "object":
        return random_arguments(rng, strings, depth - 1)
    if kind == "array":
        item, schema = _random_value(rng, strings, depth - 1)
        return [item] * rng.randint(0, 2), {"type": "array", "items": schema}
    if kind == "optional":
        return rng.choice([None, 3]), {"anyOf": [{"type": "integer"}, {"type": "null"}]}
    values = {
        "string": "".join(rng.choices(strings, k=rng.choice([1, 1, 2]))),
        "integer": rng.choice([0, -7, 2**63]),
        "number": rng.choice([0.5, -1e-07, 3e20]),
        "boolean": rng.random() < 0.5,
    }
    return values[kind], {"type": kind}
