"""Writing an output, the record of what made it, and resuming a long job."""
