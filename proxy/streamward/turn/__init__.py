"""One turn: a client's request, and every attempt that it takes to answer it. No I/O and no clock.

`Turn.handle` takes an event (`events`) and returns commands (`commands`), which a `Runner` carries out: over sockets
in the server, in simulated time in `replay` and the tests. `state` lists every state and transition.

    provider bytes -> Decoder -> frames -> guards -> Delivery -> Writer -> client bytes
                      \\_________ one Attempt ______/

`policy.decide` makes every choice, from a `Situation` that it only reads: the first `Step`, and what follows each
`Outcome` that is not a whole reply. It also decides when an attempt has been silent too long, and that attempt then
stays open while the next one races it. A step that carries on a cut answer has a `Join`, and its attempt has a `Seam`
that lets through only what is new. A step that only finds something out is one of the `side_requests`. What a turn
learns for later ones is in `memory`.
"""
