"""The worker process of the API provider: a conversation with a model, and the model's tools."""
