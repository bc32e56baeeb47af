"""Where files lie, how outputs are written, and how a long job resumes."""
