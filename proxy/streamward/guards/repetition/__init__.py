"""Finds loops within one reply. `guard.py` acts on the verdicts of `detector.py`."""
