"""Counterfactual pairs: building them (CoBRa), and prompting with them (CoCT)."""
