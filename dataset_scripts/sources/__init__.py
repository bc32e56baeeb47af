"""One builder for each source of records."""
