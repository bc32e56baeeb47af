"""Reading and scoring prediction files."""
