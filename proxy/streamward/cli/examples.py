"""Runs the examples inside a rule file, against all the rules that are in force with it."""

from collections.abc import Iterator
from importlib.resources.abc import Traversable

import msgspec

from streamward.cli.agent_examples import agent_problem
from streamward.cli.playback import answer_in, last_try, plain_request, plan_for, play
from streamward.config.agents import AgentExample
from streamward.config.call_formats import CallExample
from streamward.config.document import Document
from streamward.config.plan import Config, Route
from streamward.config.refusal_rules import RefusalExample
from streamward.config.rules import ErrorExample, ErrorRule, Rules, TextExample, WaitExample
from streamward.config.settings import Policy, Settings
from streamward.demo.script import ChatScript
from streamward.guards.errors import classify
from streamward.guards.laps import is_wait
from streamward.guards.tool_calls.examples import call_problem
from streamward.mends.examples import refusal_problem
from streamward.wire.dialects import DEFAULT
from streamward.wire.failure import Failure, from_http, told_in_bytes
from streamward.wire.jsonio import dumps


def run_examples(file: Traversable, in_force: Rules) -> Iterator[str | None]:
    """For each example, what is wrong, with its file and line. None if it holds."""
    document = Document(file, Rules)
    rules = msgspec.convert(document.data, Rules)
    config = Config(Settings(), [], [Route(("*",), (), Policy(), in_force, None)])
    for section in Rules.__struct_fields__:
        for position, rule in enumerate(getattr(rules, section)):
            for at, example in enumerate(getattr(rule, "examples", ())):
                if isinstance(example, ErrorExample):
                    problem = _error_problem(rule, example, in_force)
                elif isinstance(example, RefusalExample):
                    failure = classify(_failure_in(example), in_force)
                    problem = refusal_problem(rule, example, failure, plan_for(config, "m"))
                elif isinstance(example, AgentExample):
                    problem = agent_problem(example, config)
                elif isinstance(example, WaitExample):
                    waits = is_wait(rule, [(example.tool, example.arguments)], [example.result])
                    problem = None if waits else f"rule `{rule.name}` does not take this example for a wait."
                elif isinstance(example, CallExample):
                    problem = call_problem(example, plan_for(config, example.model))
                else:
                    problem = _text_problem(example, config)
                yield problem and str(document.mistake((section, position, "examples", at), problem))


def _failure_in(example: ErrorExample | RefusalExample) -> Failure:
    body = example.body.encode() if isinstance(example.body, str) else dumps(example.body)
    return from_http(example.status, {}, body) if example.status >= 300 else told_in_bytes(body)


def _error_problem(rule: ErrorRule, example: ErrorExample, in_force: Rules) -> str | None:
    def classified(rules: Rules) -> tuple[str, str]:
        failure = classify(_failure_in(example), rules, rule.providers[0].lower() if rule.providers else "")
        return failure.kind.value, failure.rule

    # A rule that goes by the status alone leaves no name.
    wanted = rule.kind.value, rule.name if rule.words or rule.codes else ""
    if classified(Rules(errors=[rule])) != wanted:
        return f"rule `{rule.name}` does not match this example. Check its `status`, `codes`, `words` and `unless`."
    kind, winner = classified(in_force)
    if kind != rule.kind:
        return f"the earlier rule `{winner}` takes this example first, as {kind}. Narrow that, or move this one up."
    return None


def _text_problem(example: TextExample, config: Config) -> str | None:
    request, plan = plain_request(DEFAULT, example.model, streamed=True), last_try(plan_for(config, example.model))
    for size in (len(example.text) or 1, 1):
        turn = play(DEFAULT, request, plan, ChatScript().answer(example.text, size).steps)
        got = answer_in(DEFAULT, request, turn.body)
        if (got.text, got.reasoning) != (example.answer, example.reasoning):
            hint = "" if example.model else " If the rule is for certain models, give the example a `model`."
            return (
                f"the client got answer {got.text!r} and reasoning {got.reasoning!r}, but the example says "
                f"{example.answer!r} and {example.reasoning!r}.{hint}"
            )
    return None
