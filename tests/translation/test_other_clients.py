"""Clients of the APIs that no request is translated into, with a spare that speaks one of the three."""

import json

import pytest

from streamward.demo.script import RESET, error, stream
from streamward.wire.dialects import dialect_at
from streamward.wire.porting import Inexpressible
from streamward.wire.translation.requests import translate
from support.models import obedient
from support.native import FORMS, GEMINI
from support.simulation import config_of
from support.tellers import TELLERS, Said
from support.translating import APIS, says
from support.wire_tools import DIALECT

ANSWER = "The tide turns twice a day because the Moon pulls harder on the near side of the Earth than on the far side."


def with_spare(api):
    return config_of(
        upstreams={"main": "https://main.example", "spare": {"url": "https://spare.example/v1", "api": api}}
    )


@pytest.mark.parametrize("form", [form for form in FORMS if form.name != "generate"], ids=repr)
@pytest.mark.parametrize("api", APIS)
@pytest.mark.parametrize("streamed", [True, False])
def test_the_spare_answers_in_the_clients_api(form, api, streamed):
    said, request = (
        Said("I will look.", "Hm.", (("run", '{"cmd": "ls"}'),)),
        form.request(streamed=streamed, tools=True),
    )
    result = form.turn(
        error(402, "No credit."), says(api, said), streamed=streamed, request=request, config=with_spare(api)
    )
    heard = form.heard(result)
    assert (heard.text, heard.calls, heard.error) == (said.text, [("run", {"cmd": "ls"})], None)
    assert heard.mark["translated"]["api"] == api and len(heard.finishes) == 1


@pytest.mark.parametrize("form", FORMS, ids=repr)
def test_the_spare_finishes_an_answer_that_was_cut(form):
    def carries_on(request):
        return (
            stream(TELLERS["chat"].events(Said(obedient(ANSWER, request))))
            if "stream_options" in request.json
            else None
        )

    heard = form.heard(form.turn(form.cut(Said(ANSWER), 12, RESET), carries_on, config=with_spare("chat")))
    assert (heard.text, heard.error) == (ANSWER, None)


def configured(**config):
    data = {"contents": [{"parts": [{"text": "A cat."}]}], "generationConfig": config}
    gemini = dialect_at(GEMINI.path)
    return translate(gemini.request(json.dumps(data).encode(), data, GEMINI.path), gemini, DIALECT["chat"], "main", "m")


def test_a_request_to_gemini_for_an_image_is_not_answered_in_text():
    with pytest.raises(Inexpressible, match="an image or audio"):
        configured(responseModalities=["TEXT", "IMAGE"])


def test_geminis_own_settings_are_named_when_they_are_left_out():
    assert configured(response_modalities=["TEXT"], top_p=0.5, responseLogprobs=True).left_out == ["responseLogprobs"]
