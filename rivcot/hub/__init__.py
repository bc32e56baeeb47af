"""Cards, exported folders and uploads."""
