"""Pseudo-labels: naming the entities of a question, locating them, and weaving them into its explanation."""
