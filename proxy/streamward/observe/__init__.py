"""What operators see. No key, prompt or answer gets here, nor a provider's own wording, which can quote them.

    a turn ends -> Observer -> Tally (plain numbers, in bounded rows) -> metrics, status page
                            -> an incident's account                  -> log, status page

Open turns are read when a page or the metrics are asked for, and never told of an event.
"""
