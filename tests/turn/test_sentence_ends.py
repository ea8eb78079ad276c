import pytest

from streamward.turn.resume.endings import ends_a_sentence


@pytest.mark.parametrize("text", ["Let me look:", "**That is all.**", "**Next:** I will list the files.", "我来看看："])
def test_a_lead_in_or_a_bold_sentence_may_be_the_end_of_the_text(text):
    assert ends_a_sentence(text)


@pytest.mark.parametrize("text", ["**Date:** ", "_Note:_", "**日期：**"])
def test_a_label_still_awaits_its_value(text):
    assert not ends_a_sentence(text)


@pytest.mark.parametrize(
    "text",
    [
        "It is at https:",
        "See www.",
        "Write to ada@example.",
        "The job runs at 10:",
        "It is made in the U.",
        "Delete `build.",
        "**Do not run this:",
        "*It is safe.",
        "**It is safe.*",
        'She said "Drop it.',
        "Drop it (but ask first.",
        '{"command":',
        "```sh\nls .",
    ],
)
def test_a_stop_inside_an_address_a_number_or_an_open_mark_ends_nothing(text):
    assert not ends_a_sentence(text)


@pytest.mark.parametrize(
    "text",
    [
        "Let me read the file:",
        "I will look for *.py files.\n\n",
        "Let me see what `a * (b` does.",
        "1) Check the logs (all of them).",
        'She said "Drop it."',
        "* List the files.",
        "```sh\nls\n```\nNow I will run it.",
        "版本是3.1。",
        "Let me read `src/main.py`.",
    ],
)
def test_marks_that_are_closed_or_open_nothing_leave_a_sentence_whole(text):
    assert ends_a_sentence(text)
