"""All the I/O: the server, the upstream leg, and the loop that drives a turn between them."""
