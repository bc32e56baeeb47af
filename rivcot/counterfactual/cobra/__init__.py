"""CoBRa: pairs of pictures that differ by one edit of their graph."""
