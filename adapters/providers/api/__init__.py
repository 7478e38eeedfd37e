"""The driver's side of the provider that calls a model API. It imports no vendor's SDK."""
