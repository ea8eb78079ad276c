"""What the benchmarks share. The client and the provider run in one process, and each proxy in its own. Linux only."""
