"""Scripted models that read a continuation request as a real one would."""

from streamward.demo import model


def conversation(request):
    data = request.json
    said = data.get("messages") or data["input"]
    return [{"role": "user", "content": said}] if isinstance(said, str) else said


def quote_in(request):
    """The words that the model is asked to repeat; None if it is not asked."""
    return model.quote_in(conversation(request))


def obedient(answer, request):
    """What a model that does as it is told would say next."""
    return model.carried_on(answer, conversation(request))
