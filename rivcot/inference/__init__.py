"""Loading a model, predicting, and calling a server."""
