"""Scripted models that read a continuation request as a real one would."""

import json
from itertools import groupby

from streamward.demo import model


def conversation(request):
    data = request.json
    if "contents" in data:
        turns = groupby(data["contents"], lambda content: content.get("role") == "model")
        return [{"role": "assistant" if is_model else "user", "content": _said(turn)} for is_model, turn in turns]
    said = data.get("messages") or data["input"]
    return [{"role": "user", "content": said}] if isinstance(said, str) else said


def _said(contents):
    parts = [part for content in contents for part in content["parts"] if not part.get("thought")]
    return "".join(part["text"] if "text" in part else json.dumps(part) for part in parts)


def quote_in(request):
    """The words that the model is asked to repeat; None if it is not asked."""
    return model.quote_in(conversation(request))


def obedient(answer, request):
    """What a model that does as it is told would say next."""
    return model.carried_on(answer, conversation(request))
