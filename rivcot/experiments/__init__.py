"""Experiments: formats by seeds, each trained, predicted and scored, and then compared."""
