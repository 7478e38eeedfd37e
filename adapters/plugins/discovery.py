"""Reads entry points, and imports a plug-in unless it is untrusted or its name is taken.

relook's own entry points are read from its own metadata alone, so using a built-in mode or provider
scans no other distribution.
"""

import re
import site
import sys
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
lazy from importlib import metadata
lazy from importlib.util import find_spec

from relook.adapters.plugins.trust import TRUSTED_DIRECTORY_VARIABLE, find_untrusted_path
from relook.engine.errors import InfrastructureError, InvalidRequestError

DISTRIBUTION_NAME = "relook"
NAME_PATTERN = re.compile(r"[a-z][a-z0-9-]*")


@dataclass(frozen=True)
class Plugin:
    """An entry point of a distribution other than relook."""

    entry_point: metadata.EntryPoint
    distribution: str
    version: str
    metadata_path: Path  # Its name and version, in the directory that has its metadata.

    @property
    def name(self) -> str:
        return self.entry_point.name

    def list_paths(self) -> list[Path]:
        """Return the locations of its metadata and its top-level module, without importing it."""
        module_paths: list[str] = []
        top_level_name = re.split(r"[.:\s]", self.entry_point.value)[0]
        with suppress(ImportError, ValueError):  # Then the import fails too.
            if spec := find_spec(top_level_name):
                module_paths += spec.submodule_search_locations or ()
                module_paths += [spec.origin] if spec.has_location and spec.origin else []
        return [self.metadata_path, *(Path(path).resolve() for path in module_paths)]

    @contextmanager
    def translate_errors(self) -> Iterator[None]:
        """Raise `InvalidRequestError` in place of any other exception of the plug-in's code."""
        try:
            yield
        except InvalidRequestError:
            raise
        except (Exception, SystemExit) as error:
            cause = f"{self.entry_point.value} raised {type(error).__name__}: {error}"
            raise self.make_error(cause, code="plugin-broken") from error

    def make_error(self, cause: str, *, code: str) -> InvalidRequestError:
        return InvalidRequestError(
            f"the plug-in {self.name!r} of {self.distribution} {self.version} is disabled: {cause}",
            code=code,
        )


@dataclass(frozen=True)
class PluginGroup[ValueT]:
    """The entry points of one group."""

    name: str
    # Imports a plug-in's object and returns it. Raises any exception if the object is unusable.
    import_value: Callable[[metadata.EntryPoint], ValueT]
    reserved_names: Collection[str] = ()  # Besides those of the built-in entry points.

    def list_built_in_names(self) -> list[str]:
        return sorted(_read_own_entry_points(self.name))

    def is_built_in(self, name: str) -> bool:
        return name in _read_own_entry_points(self.name)

    def load_built_in(self, name: str) -> ValueT:
        value: ValueT = _read_own_entry_points(self.name)[name].load()
        return value

    def list_plugins(self) -> list[Plugin]:
        """Return the installed plug-ins, including disabled ones. Imports none of them."""
        plugins = _scan_distributions(tuple(sys.path))
        return [plugin for plugin in plugins if plugin.entry_point.group == self.name]

    def list_enabled_names(self) -> list[str]:
        """Return the names of the plug-ins that may be imported. Their imports may still fail."""
        return sorted({item.name for item in self.list_plugins() if not self._find_error(item)})

    def find_plugin(self, name: str) -> Plugin | None:
        """Return the plug-in `name`. Of several, it is an enabled one if there is one."""
        plugins = [plugin for plugin in self.list_plugins() if plugin.name == name]
        return min(plugins, key=lambda plugin: bool(self._find_error(plugin)), default=None)

    def load_plugin(self, plugin: Plugin) -> ValueT:
        """Import `plugin`, or raise `InvalidRequestError` with the reason why it is disabled."""
        if error := self._find_error(plugin):
            raise error
        with plugin.translate_errors():
            return self.import_value(plugin.entry_point)

    def _find_error(self, plugin: Plugin) -> InvalidRequestError | None:
        if path := find_untrusted_path(plugin.list_paths()):
            return plugin.make_error(
                f"{path} is part of the code under review; install the plug-in outside it, or if"
                f" you are developing it, set {TRUSTED_DIRECTORY_VARIABLE} to the absolute path of"
                " its checkout",
                code="plugin-in-repository",
            )
        if not NAME_PATTERN.fullmatch(plugin.name):
            cause = f"its name must match {NAME_PATTERN.pattern}"
            return plugin.make_error(cause, code="plugin-broken")
        if self.is_built_in(plugin.name) or plugin.name in self.reserved_names:
            return plugin.make_error("relook itself uses that name", code="plugin-name-taken")
        for other in self.list_plugins():
            has_same_name = other.name == plugin.name and other.distribution != plugin.distribution
            if has_same_name and not find_untrusted_path(other.list_paths()):
                cause = f"{other.distribution} registers the same name; uninstall one of them"
                return plugin.make_error(cause, code="plugin-name-taken")
        return None


@cache
def _read_own_entry_points(group_name: str) -> Mapping[str, metadata.EntryPoint]:
    # The rest of `sys.path` may include the reviewed repository, which could pose as relook.
    site_directories = {*site.getsitepackages(), site.getusersitepackages()}
    search_path = [path for path in sys.path if path in site_directories]
    search_path += [str(Path(path).parent) for path in sys.modules[DISTRIBUTION_NAME].__path__]
    for distribution in metadata.distributions(name=DISTRIBUTION_NAME, path=search_path):
        if entry_points := distribution.entry_points.select(group=group_name):
            return frozendict({entry_point.name: entry_point for entry_point in entry_points})
    raise InfrastructureError(
        f"relook's installed metadata has no entry points in the group {group_name}; reinstall it,"
        " or in a checkout, run `make install`",
        code="missing-entry-points",
    )


@cache
def _scan_distributions(search_path: tuple[str, ...]) -> tuple[Plugin, ...]:
    """Unlike `metadata.entry_points`, this lets no distribution hide a later one of its name."""
    plugins: dict[tuple[str, str, Path], Plugin] = {}
    for distribution in metadata.distributions(path=list(search_path)):
        with suppress(Exception):  # Malformed metadata must disable only its own distribution.
            for plugin in _list_distribution_plugins(distribution):
                key = plugin.entry_point.group, plugin.name, plugin.metadata_path
                plugins.setdefault(key, plugin)
    return tuple(plugins.values())


def _list_distribution_plugins(distribution: metadata.Distribution) -> Iterator[Plugin]:
    for entry_point in distribution.entry_points:
        is_relevant = entry_point.group.startswith(f"{DISTRIBUTION_NAME}.")
        if is_relevant and distribution.name != DISTRIBUTION_NAME:
            directory = Path(str(distribution.locate_file(""))).resolve()
            path = directory / Path(f"{distribution.name}-{distribution.version}").name
            yield Plugin(entry_point, distribution.name, distribution.version, path)
