"""The app: ask about a picture in the browser."""
