"""Describes the JSON that a run stores, without class names, so that a snapshot survives renames.

A shape is a scalar type name, `{"enum": values}`, `{"list": shape}`, `{"tuple": shapes}`,
`{"map": shape}`, `{"any": shapes}` or `{"object": {key: shape}}`. An optional key ends with `?`.

`python -m tests.migrations.stored_shapes` writes the snapshot of the current store revision.
"""

import json
import pkgutil
from collections import defaultdict
from importlib import import_module
from pathlib import Path

from pydantic import TypeAdapter

from relook import workflows
from relook.application.mode_registry import list_built_in_modes, load_mode
from relook.engine.jobs import Job, get_result_adapter
from relook.engine.status import REVISION
from relook.engine.values import Record

SNAPSHOT_DIRECTORY = Path(__file__).with_name("schemas")


def read_snapshot(revision):
    """Return the shapes of `revision`, which are in one file for each mode and one shared file."""
    paths = sorted((SNAPSHOT_DIRECTORY / revision).glob("*.json"))
    return {name: shape for path in paths for name, shape in json.loads(path.read_text()).items()}


def write_snapshot(revision, shapes):
    lines_by_file = defaultdict(list)
    for name, shape in shapes.items():  # One line for each type, so a diff shows which changed.
        line = f"{json.dumps(name)}: {json.dumps(shape, separators=(',', ':'))}"
        lines_by_file[get_mode_name(name) or "shared"].append(line)
    (SNAPSHOT_DIRECTORY / revision).mkdir(exist_ok=True)
    for file_name, lines in lines_by_file.items():
        text = "{\n" + ",\n".join(lines) + "\n}\n"
        (SNAPSHOT_DIRECTORY / revision / f"{file_name}.json").write_text(text)


def get_mode_name(shape_name):
    """Return the mode that has `shape_name`, such as "job fix.audit", or None if it is shared."""
    category, name = shape_name.split()
    if category in ("job", "result", "record"):
        return name.partition(".")[0] if "." in name else None
    return name


def collect_stored_shapes():
    """Return the shape of every run config, job, result and record, and each mode's names."""
    # A type is a subclass only once it is imported, and no built-in mode imports those of plug-ins.
    for module in pkgutil.walk_packages(workflows.__path__, f"{workflows.__name__}."):
        import_module(module.name)
    shapes = {}
    for mode in map(load_mode, list_built_in_modes()):
        shapes[f"config {mode.name}"] = describe_type(TypeAdapter(mode.config_type))
        shapes[f"states {mode.name}"] = {"enum": sorted(mode.graph.states)}
        shapes[f"budgets {mode.name}"] = {"enum": sorted(mode.graph.budgets)}
    for job_type in list_stored_subclasses(Job):
        shapes[f"job {job_type.type_name}"] = describe_type(TypeAdapter(job_type))
        shapes[f"result {job_type.type_name}"] = describe_type(get_result_adapter(job_type))
    for record_type in list_stored_subclasses(Record):
        shapes[f"record {record_type.type_name}"] = describe_type(TypeAdapter(record_type))
    return dict(sorted(shapes.items()))


def list_stored_subclasses(base):
    for subclass in base.__subclasses__():
        if subclass.type_name and subclass.__module__.startswith("relook."):
            yield subclass
        yield from list_stored_subclasses(subclass)


def describe_type(adapter):
    schema = adapter.json_schema(mode="serialization")
    return describe_schema(schema, schema.get("$defs", {}))


def describe_schema(schema, definitions):
    def describe_child(child):
        return describe_schema(child, definitions)

    match schema:
        case {"$ref": reference}:
            return describe_child(definitions[reference.rpartition("/")[2]])
        case {"anyOf": options}:
            return {"any": list(map(describe_child, options))}
        case {"enum": values}:
            return {"enum": values}
        case {"const": value}:
            return {"enum": [value]}
        case {"prefixItems": items}:
            return {"tuple": list(map(describe_child, items))}
        case {"items": item}:
            return {"list": describe_child(item)}
        case {"properties": properties}:
            required = schema.get("required", ())
            return {
                "object": {
                    key if key in required else f"{key}?": describe_child(properties[key])
                    for key in sorted(properties)
                }
            }
        case {"additionalProperties": value}:
            return {"map": describe_child(value)}
    return "json" if schema is True else schema.get("type", "json")


if __name__ == "__main__":
    write_snapshot(REVISION, collect_stored_shapes())
