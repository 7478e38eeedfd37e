"""Building blocks that convert stored JSON. Every converter passes null through."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

Converter = Callable[[Any], Any]
# A field's new name, the converter of its value, or both. None removes the field.
FieldRule = str | Converter | tuple[str, Converter] | None


def keep_value(value: Any) -> Any:
    return value


def convert_fields(**rules: FieldRule) -> Converter:
    """Return a converter that applies `rules`, by old field name, to the fields of an object."""

    def convert_object(value: dict[str, Any] | None) -> dict[str, Any] | None:
        if value is None:
            return None
        converted = {}
        for name, item in value.items():
            match rules.get(name, name):
                case None:
                    pass
                case str(new_name):
                    converted[new_name] = item
                case (new_name, convert_item):
                    converted[new_name] = convert_item(item)
                case convert_item:
                    converted[name] = convert_item(item)
        return converted

    return convert_object


def convert_items(convert_item: Converter) -> Converter:
    """Return a converter that applies `convert_item` to each item of a list."""
    return lambda items: None if items is None else list(map(convert_item, items))


def convert_values(convert_value: Converter) -> Converter:
    """Return a converter that applies `convert_value` to each value of a mapping."""
    return lambda mapping: mapping and {key: convert_value(item) for key, item in mapping.items()}


@dataclass(frozen=True)
class TypeMigration:
    """How one type of job or record changes."""

    body: Converter = keep_value
    result: Converter = keep_value  # Only a job has one.
    new_name: str | None = None


@dataclass(frozen=True)
class ModeMigration:
    """How a mode's config changes, and its jobs and records, by their old type names."""

    config: Converter
    jobs: Mapping[str, TypeMigration] = field(default_factory=dict)
    records: Mapping[str, TypeMigration] = field(default_factory=dict)
