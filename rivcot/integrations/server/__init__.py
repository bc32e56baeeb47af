"""OpenAI's chat completions, with the crops taken inside."""
