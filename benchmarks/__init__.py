"""Speed and memory, each beside its baseline in one process. Run from the checkout: `python -m benchmarks.NAME`."""
