"""Runs the example of a refusal rule."""

from dataclasses import replace

from streamward.config.plan import Plan
from streamward.config.refusal_rules import RefusalExample, RefusalRule
from streamward.config.rules import Rules
from streamward.mends.clues import matching, may_be_mended
from streamward.mends.mender import Lessons, Mender
from streamward.wire.dialects import DIALECT_NAMED
from streamward.wire.failure import Failure
from streamward.wire.jsonio import dumps


def refusal_problem(rule: RefusalRule, example: RefusalExample, failure: Failure, plan: Plan) -> str | None:
    """Say what is wrong with an example. `failure` is its error, classified, and `plan` is any that has a target."""
    if not may_be_mended(failure):
        return f"this example is read as {failure.kind.value}, which no mend answers. Give it an `errors` rule."
    if not any(matching([rule], failure)):
        return f"rule `{rule.name}` does not match this example. Check its `words`, `patterns`, `codes` and `unless`."
    if example.request is None or rule.final:
        return None
    dialect = DIALECT_NAMED[example.dialect]
    data = dialect.greeting("m", streamed=False) | example.request
    if (request := dialect.request(dumps(data), data, dialect.path_for("m", streamed=False))) is None:
        return f"this example's `request` is no {dialect.name} request."
    mender, target = Mender(request, replace(plan, rules=Rules(refusals=[rule])), Lessons()), plan.targets[0]
    prepared = mender.after(target, mender.first(target, 0), failure, 0)
    if not prepared or all(mend.why != rule.name for mend in prepared.mends):
        return f"the mends of rule `{rule.name}` change nothing in this example's `request`."
    return None
