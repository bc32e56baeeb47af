"""What a model's answers rest on, and whether looking closer would help it."""
