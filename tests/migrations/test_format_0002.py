"""Converts generated examples of every type of format 0001, with each optional part present."""

import pytest

from relook.migrations.converters import TypeMigration
from relook.migrations.format_0002.modes import MIGRATIONS
from tests.migrations.stored_shapes import get_mode_name, read_snapshot

OLD_SHAPES, NEW_SHAPES = read_snapshot("0001"), read_snapshot("0002")
SCALAR_EXAMPLES = {"string": "text", "integer": 1, "number": 1.5, "boolean": True, "null": None}
VARIANT_COUNT = 10  # At least the number of values of any enum or union.


def generate_example(shape, variant):
    """Return a value of `shape`. `variant` selects the option of each enum and union."""
    match shape:
        case {"enum": values}:
            return values[variant % len(values)]
        case {"any": options}:
            return generate_example(options[variant % len(options)], variant // len(options))
        case {"list": item}:
            return [generate_example(item, variant), generate_example(item, variant + 1)]
        case {"tuple": items}:
            return [generate_example(item, variant) for item in items]
        case {"map": item}:
            return {"seat": generate_example(item, variant)}  # A key that must not be renamed.
        case {"object": fields}:
            return {key.rstrip("?"): generate_example(fields[key], variant) for key in fields}
    return SCALAR_EXAMPLES.get(shape, {})


def list_mismatches(value, shape, path="$"):
    match shape, value:
        case {"enum": values}, _:
            # Some fields that were plain strings are enums now.
            return [] if value in (*values, "text") else [f"{path} is {value!r}"]
        case {"any": options}, _:
            mismatches = [list_mismatches(value, option, path) for option in options]
            return mismatches[0] if all(mismatches) else []
        case {"list": item}, list():
            children = [(index, child, item) for index, child in enumerate(value)]
        case {"tuple": items}, list():
            children = list(zip(range(len(items)), value, items, strict=True))
        case {"map": item}, dict():
            children = [(key, child, item) for key, child in value.items()]
        case {"object": fields}, dict():
            shapes = {key.rstrip("?"): item for key, item in fields.items()}
            required_keys = {key for key in fields if not key.endswith("?")}
            if wrong_keys := (required_keys - value.keys()) | (value.keys() - shapes.keys()):
                return [f"{path} has missing or unknown keys {sorted(wrong_keys)}"]
            children = [(key, child, shapes[key]) for key, child in value.items()]
        case _:
            is_scalar = isinstance(shape, str) and shape in SCALAR_EXAMPLES
            is_valid = type(value) is type(SCALAR_EXAMPLES[shape]) if is_scalar else shape == "json"
            return [] if is_valid else [f"{path} is {value!r}"]
    return [
        mismatch
        for key, child, child_shape in children
        for mismatch in list_mismatches(child, child_shape, f"{path}.{key}")
    ]


def find_converter(shape_name):
    """Return the converter of the old `shape_name`, and the name of the shape that it produces."""
    category, name = shape_name.split()
    migration = MIGRATIONS[get_mode_name(shape_name) or "fix"]
    if category == "config":
        return migration.config, shape_name
    changes = migration.records if category == "record" else migration.jobs
    change = changes.get(name, TypeMigration())
    convert = change.result if category == "result" else change.body
    return convert, f"{category} {change.new_name or name}"


@pytest.mark.parametrize(
    "shape_name", [name for name in OLD_SHAPES if not name.startswith(("states", "budgets"))]
)
def test_converter_produces_new_shape(shape_name):
    convert, new_name = find_converter(shape_name)
    for variant in range(VARIANT_COUNT):
        converted = convert(generate_example(OLD_SHAPES[shape_name], variant))
        assert list_mismatches(converted, NEW_SHAPES[new_name]) == []


def test_list_mismatches_reports_unconverted_value():
    old_value = generate_example(OLD_SHAPES["job review"], 0)
    assert list_mismatches(old_value, NEW_SHAPES["job review"]) != []


def test_every_old_state_and_budget_name_still_exists():
    names = [name for name in OLD_SHAPES if name.startswith(("states", "budgets"))]
    assert names
    for name in names:
        assert set(OLD_SHAPES[name]["enum"]) <= set(NEW_SHAPES[name]["enum"]), name
