"""Calling OpenAI-compatible servers: the client, its cache, and when to give up."""
