"""Predicting on a dataset, and scoring prediction files."""
