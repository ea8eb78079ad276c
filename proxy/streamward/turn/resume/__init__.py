"""Resumes a cut answer.

`methods` chooses how, and words the request with `asking`; `proof` tests a prefill first. `seam` is the guard that
joins the reply to the delivered text: `align` finds the join, and `repeats` watches what follows it. `stored` looks
after replies that the provider keeps.
"""
