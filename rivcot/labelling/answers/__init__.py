"""Labelling rows that have only a question and its answer."""
