"""Boxes for a dataset: from its explanations (`stages`), its answers (`answers`) or people (`refining`)."""
