"""Writes the event stream of the worker protocol, which `WorkerEventParser` reads."""

import json


def write_event(event_type: str, **fields: object) -> None:
    """Write one line to stdout, and flush it so that a kill cannot lose it."""
    print(json.dumps({"type": event_type, **fields}), flush=True)
