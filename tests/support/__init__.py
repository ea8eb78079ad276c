"""What tests and benchmarks share: scripted providers, real clients, processes, and texts."""
