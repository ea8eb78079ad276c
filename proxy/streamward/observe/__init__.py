"""Shows operators what the proxy has done.

    a turn ends -> Observer -> Tally (plain numbers, in bounded rows) -> metrics, status page
                            -> an incident's account                  -> log, status page, capture
                            -> spans, if tracing is on

A target's state is not kept here: it is read from the record that routing uses, `turn/health.py`.

Open turns are read when a page or the metrics are asked for, and are never told of an event. Only a capture holds a
prompt or an answer. A provider's words can quote both, and a key, so they are shown only after `blanking`.
"""
