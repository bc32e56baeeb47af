"""What makes a model quicker and is no part of a checkpoint: CPU kernels, drafts, and the graphs of `--fast`."""
