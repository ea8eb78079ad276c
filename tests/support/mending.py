"""Drives a `Mender` against a strict vendor, as the core does."""

import json
from dataclasses import dataclass

from streamward.guards.errors import classify
from streamward.mends.mender import Lessons, Mender
from streamward.wire.dialects import DIALECTS
from streamward.wire.failure import from_http
from support.simulation import config_of

MUTE = "Bad request."


@dataclass
class Run:
    wordings: list
    #: The last one, if the request was never accepted.
    refusal: tuple | None

    @property
    def sent(self):
        return self.wordings[-1].data

    @property
    def marks(self):
        return [mend.name for mend in self.wordings[-1].mends]


def run(
    request,
    refuses,
    dialect="chat",
    lessons=None,
    caller="me",
    config=None,
    now=0,
    headers=None,
    signatures=None,
    body=None,
    path="",
):
    """`refuses` takes a request, and gives the status and body of its refusal or None."""
    body = json.dumps(request).encode() if body is None else body
    asked = next(one for one in DIALECTS if one.name == dialect).request(body, request, path)
    asked.headers, asked.path = {"authorization": caller} | (headers or {}), path
    plan = (config or config_of()).plan(asked.model)
    mender, target = Mender(asked, plan, lessons or Lessons()), plan.targets[0]
    wordings = [mender.first(target, now)]
    while refusal := refuses(wordings[-1].data):
        status, said = refusal
        said = said.encode() if isinstance(said, str) else json.dumps(said).encode()
        failure = classify(from_http(status, {}, said), plan.rules)
        mender.refused(target, wordings[-1], failure, now)
        if not (prepared := mender.after(target, wordings[-1], failure, now)):
            return Run(wordings, refusal)
        wordings.append(prepared)
    mender.answered(target, wordings[-1], signatures or {}, now)
    return Run(wordings, None)


def at(vendor, request, **options):
    return run(request, vendor.refusal, vendor.dialect, **options)


def once(request, said, status=400, **options):
    """Refused the first time, whatever it holds."""
    refusals = iter([(status, said)])
    return run({"model": "m"} | request, lambda _: next(refusals, None), **options)


def reworded(vendor, words, status=None):
    """Refuses what the vendor does, in these words alone. The status is the vendor's unless one is given."""
    return lambda request: (
        (refusal := vendor.refusal(request)) and (status or refusal[0], {"error": {"message": words}})
    )
