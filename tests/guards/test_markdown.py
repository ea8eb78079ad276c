"""The scanner of Markdown's fences and spans."""

import random

import pytest

from streamward.guards.markdown import Markdown


@pytest.mark.parametrize(
    ("text", "fence"),
    [
        ("```python\nx = 1\n", "```"),
        ("```python\nx = 1\n```", ""),
        ("```python\r\nx = 1\r\n```\r\n", ""),
        ("~~~\nx = 1\n", "~~~"),
        ("~~~\n```\n", "~~~"),
        ("~~~~ `odd`\n~~~\n", "~~~~"),
        ("````md\n```py\nx\n```\n", "````"),
        ("```\nx\n`````\n", ""),
        ("```\nx\n```py\n", "```"),
        ("1. Run:\n\n       ```sh\n       ls\n", "```"),
        ("1. Run:\n\n       ```sh\n       ls\n       ```\n", ""),
        ("- 1. ```sh\n     ls\n", "```"),
        ("- ```sh\n  ls\n  ```\n", ""),
        ("> ```\n> x\n> ```\n", ""),
        ("```md\n> ```\n- ```\n", "```"),
        ('```py\ndef f():\n    """\n    ```\n', "```"),
        ("Here it is: ```python\nx = 1\n", "```"),
        ("Here it is: ```python\nx = 1\n```\n", ""),
        ("```x``` is a span\n", ""),
        ("A fence is `` ``` ``.\n", ""),
        ("About ~~~ tildes\n", ""),
    ],
)
def test_it_knows_the_fence_that_is_left_open(text, fence):
    assert Markdown(text).open_fence == fence


@pytest.mark.parametrize(
    ("text", "in_code"),
    [
        ("Use `", True),
        ("Use `x` or ", False),
        ("Use ``a ` b", True),
        ("Use ``a ` b`` ", False),
        ("A stray ` tick\ngoes on ", True),
        ("A stray ` tick\n", True),
        ("A stray ` tick\n\nends ", False),
        ("An escaped \\` tick ", False),
        ("A path `C:\\` ends ", False),
        ("<pre>\n\nx", True),
        ("<code>x</code> ", False),
        ("<!-- x ", True),
        ("<!-- x --> ", False),
        ("`<pre>` ", False),
        ("```\n<pre>\n```\n", False),
        ("```\nx\n```", False),
    ],
)
def test_it_knows_whether_the_end_is_in_code(text, in_code):
    assert Markdown(text).in_code is in_code


def test_only_a_line_break_changes_the_fence_of_the_last_line():
    assert [Markdown(text).fence for text in ("```", "```\n", "```\n```", "```\n```\n")] == ["", "```", "```", ""]


def test_the_answers_do_not_depend_on_how_the_text_was_split():
    def answers(markdown):
        return markdown.fence, markdown.open_fence, markdown.in_code, markdown.line_start

    marks = ["`", "``", "```", "~~~", "\n", "\n", "\n\n", " ", "    ", "- ", "> ", "a", "\\", "<pre>", "</pre>"]
    rng = random.Random(1)
    for _ in range(300):
        text = "".join(rng.choices([*marks, "<!--", "-->", "<code ", "</code>"], k=20))
        markdown, at = Markdown(), 0
        while at < len(text):
            markdown.add(text[at : (at := at + rng.randint(1, 4))])
            assert answers(markdown) == answers(Markdown(text[:at])), text[:at]
