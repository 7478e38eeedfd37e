"""The report model that all modes share, and a renderer for each output format."""
