"""`armrag serve`: an OpenAI-compatible proxy that learns, and its web page."""
