"""What all benchmarks share: the scripted model, the servers' drivers, and measuring."""
