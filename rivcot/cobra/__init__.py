"""CoBRa, pairs of pictures that differ by one edit of their graph; and CoCT, prompting with such pairs."""

LOSSES = ("denoising", "back-translation", "bias-robust")  # of the translation model; here, so --help needs no torch
