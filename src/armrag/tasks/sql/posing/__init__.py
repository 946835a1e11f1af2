"""What a model is told of the data for one question."""
