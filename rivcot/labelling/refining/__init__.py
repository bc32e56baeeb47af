"""Correcting boxes in an annotation tool."""
