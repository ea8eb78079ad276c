"""Lets a client of one API use a target that speaks another.

`requests.py` turns the client's request into one of the target's API, and the attempt then runs wholly in that API:
its mends, guards and continuations know nothing of the client's. `replies.py` makes frames for the client's writer out
of the frames that the guards let go. No file here knows a dialect.
"""
