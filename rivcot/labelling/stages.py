"""The names and defaults that the command line shows without loading anything."""

STAGES = ("filter", "translate", "name", "locate", "select", "weave", "clean")
DEFAULT_STAGES = STAGES[2:]
DEFAULT_SEARCHER = "HuggingFaceTB/SmolVLM-256M-Instruct"  # the starter's base
DEFAULT_MARGIN = 3.0
