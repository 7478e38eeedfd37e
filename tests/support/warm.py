"""Does once the imports and cache fills that every forked command would otherwise repeat."""

import gc
import inspect
import pkgutil
import sys
import tempfile
from functools import cache
from importlib import import_module
from pathlib import Path

lazy import jinja2
lazy import pydantic
lazy from pygments.lexers import find_lexer_class_for_filename

lazy from relook.engine.jobs import Job, get_result_adapter
lazy from relook.engine.run_directory import RunDirectory
lazy from relook.engine.store import Header, create_store, open_store
lazy from relook.engine.usage import Usage
lazy from relook.workflows.core.replies import Reply, build_reply_schema
lazy from relook.workflows.reporting.html import load_templates

# The other layers are imported through these. Some of their modules are programs, not libraries.
PRELOADED_PACKAGES = ("relook.cli", "relook.application", "relook.workflows")


@cache
def warm():
    """Prepare this process to fork commands. It must not start a thread afterward."""
    _import_modules()
    _compile_templates()
    _build_validators()
    _compile_statements()
    find_lexer_class_for_filename("any.py")()
    gc.freeze()  # Otherwise each child's collector would visit, and so copy, all inherited memory.


def is_warm():
    """Return whether `warm` has run in this process, or in an ancestor before the fork."""
    return warm.cache_info().currsize > 0


def _import_modules():
    for package in map(import_module, PRELOADED_PACKAGES):
        for module_info in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
            if not module_info.name.endswith(".__main__"):
                import_module(module_info.name)
    import_module("httpcore2")  # httpx2 imports it with its first client.
    for module_name, module in list(sys.modules.items()):
        if module_name.startswith("relook."):
            inspect.getmembers(module)  # Resolves its lazy imports.


def _compile_templates():
    load_templates()
    environments = [item for item in gc.get_objects() if type(item) is jinja2.Environment]
    for environment in environments:
        if environment.loader:
            for name in environment.list_templates(["html"] if environment.autoescape else ["md"]):
                environment.get_template(name)


def _build_validators():
    for model in _list_relook_subclasses(pydantic.BaseModel):
        model.model_rebuild(raise_errors=False)
    for reply_type in _list_relook_subclasses(Reply):
        build_reply_schema(reply_type)
    for job_type in _list_relook_subclasses(Job):
        if job_type.type_name:
            get_result_adapter(job_type)


def _compile_statements():
    """Create a store, and call each of its query methods that needs no argument."""
    with tempfile.TemporaryDirectory() as directory:
        run_directory = RunDirectory(Path(directory))
        create_store(run_directory, Header("warm", "warm", 0, Usage(), {}, {"calls": None}))
        with open_store(run_directory) as store:
            for name, method in inspect.getmembers(store, inspect.ismethod):
                if name.startswith(("get_", "list_", "count_")) and not _needs_argument(method):
                    method()


def _needs_argument(method):
    return method.__code__.co_argcount - len(method.__defaults__ or ()) > 1


def _list_relook_subclasses(base):
    for subclass in base.__subclasses__():
        if subclass.__module__.startswith("relook."):
            yield subclass
        yield from _list_relook_subclasses(subclass)
