"""Labelling rows that have explanations: naming things, detecting them, and interleaving their boxes."""
