"""A model for other programs and for people: the server, the app, and the plugin for lmms-eval."""
