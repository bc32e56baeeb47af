"""The public functions: one for each command, from one dataclass of settings to one of results."""
