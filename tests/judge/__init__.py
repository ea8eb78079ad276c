"""The judge: a seeded property test of the seven promises, in simulated time.

A seed fixes a request, a model and a sequence of faults. Each attempt records the whole answer that it stands for. What
the client got must be one of those answers, or the start of one and an error.

    PYTHONPATH=tests python -m judge --cases 50000 --first-seed 0
    PYTHONPATH=tests python -m judge --show 1234

A seed names the same case everywhere. With `--recorded` the model says real models' answers, from `../shared`.

No proxy could tell these from a healthy reply, so they are left out or either reading is accepted:

- An end marker with no finish reason, outside any tool call or block. Some servers end every reply so.
- A stream that closes after one whole choice, with no sign of a second. Some servers ignore `n`.
- A model that carries on a prefill, or repeats the tip and adds some text, and then stops too soon.
- A prefill whose true continuation begins with the same 12 characters as the answer did. It may end in an error.
- A model that repeats a tip which ends a sentence, or a plain word and a point, and then goes to its tool call.
- Other text that happens to hold the whole tip, after no more than a line and a fence of its own. The tip must have 16
  characters, or be all that the client has.
- A call to a tool that the request does not name, if it names an MCP server. That server brings tools of its own.
- A fence after the tip where none is open, or one with no language, which reads as a closer.
- Quotes or a fence around a continuation that has quotes or fences of its own.
- Text after a Responses or Messages stream has ended, or over 3 s after a finish; and a cut after such late text.
- A finish reason on every chunk, and a cut after the first of them or a close after any.
- A continuation that goes back over less than 100 characters of the delivered text.
- A target that honours a prefill on one request and ignores it on the next.
"""
