"""A scripted faulty provider, which the demo, the tests and the benchmarks share."""
