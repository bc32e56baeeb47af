"""A model behind an OpenAI-compatible server, with the crops taken on our side."""
