from types import SimpleNamespace

import pytest

from relook.adapters.git.encodings import convert_to_utf8
from relook.adapters.git.target import pin_change
from relook.adapters.git.tree_target import pin_tree
from relook.adapters.git.workspace import Workspace
from relook.adapters.providers.ruff import RuffProvider
from relook.adapters.providers.settings import ProviderSettings
from relook.workflows.core.context import JobContext
from relook.workflows.review import skipping
from relook.workflows.review.diffs import format_partition_diff
from relook.workflows.review.partitions import MAX_PARTITION_SIZE
from relook.workflows.review.scope import MAX_FILE_LIST_BYTES, Scope, compute_scope

LARGE_SOURCE = "".join(f"value_{number} = {number:040}\n" for number in range(25_000))
MINIFIED_SOURCE = "/*! license */\n" + "var a=1;" * 500 + "\n"
LFS_POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'a' * 64}\nsize 12345\n"
AGENT = SimpleNamespace(is_agent=True, get_skip_reason=lambda path: None)


def create_context(project, target, exclude=()):
    config = SimpleNamespace(target=target, exclude=tuple(exclude))
    workspace = Workspace(project.directory / "staging")
    return JobContext(config, project.directory, workspace, {"reviewer": AGENT})


def compute_change_scope(project, exclude=()):
    """Return the job context and the scope of the project's change, with uncommitted files."""
    target = pin_change(project.directory / "staging", project.root, None, None, True)
    context = create_context(project, target, exclude)
    return context, compute_scope(context, "reviewer", target.base, target.head)


def format_diffs(context, scope):
    patches = context.get_patches(context.config.target.base, context.config.target.head)
    return [format_partition_diff(partition, patches) for partition in scope.partitions]


def test_compute_scope_separates_unreadable_source_from_data(project):
    sources = {
        "added.py": LARGE_SOURCE,
        "nul.js": b"const SEP = '\0';\n",
        "query.sql": LFS_POINTER,
        "script": b"#!/bin/sh\n\0",
        "table.py": f"TABLE = '{'x' * 150_000}'\n",
    }
    data = {"logo.png": b"\0", "rows.csv": LARGE_SOURCE, "video.mp4": LFS_POINTER}
    project.create_change(
        sources | data | {"excluded.c": b"\0", "deleted.c": None}, {"deleted.c": b"\0\1"}
    )
    project.write_files({"untracked.go": LARGE_SOURCE})
    _, scope = compute_change_scope(project, exclude=["excluded.c"])
    assert set(scope.files) == set(scope.unreadable) == {*sources, "untracked.go"}
    assert set(scope.skipped) == {*data, "excluded.c", "deleted.c"}
    assert not scope.partitions


def test_compute_scope_reviews_large_and_utf16_files_by_diff(project):
    project.create_change(
        {"large.py": LARGE_SOURCE + "added = 1\n", "run.ps1": "old\r\nnéw\r\n".encode("utf-16")},
        {"large.py": LARGE_SOURCE, "run.ps1": "old\r\n".encode("utf-16")},
    )
    context, scope = compute_change_scope(project)
    (diff,) = format_diffs(context, scope)
    assert "25001 +added = 1" in diff
    assert "1  old\r\n2 +néw" in diff
    assert len(diff) < 1000
    head = context.config.target.head
    assert context.read_lines(head, "run.ps1") == ["old", "néw"]
    reader_content = context.workspace.read_file(context.get_reader_commit(head), "run.ps1")
    assert reader_content == "old\r\nnéw\r\n".encode()


def test_get_reader_commit_converts_unchanged_files_of_tree_target(project):
    project.commit_files({"run.ps1": "text\n".encode("utf-16"), "logo.png": b"\0"})
    target = pin_tree(project.directory / "staging", project.root)
    context = create_context(project, target)
    reader_commit = context.get_reader_commit(target.head)
    contents = context.workspace.read_files(reader_commit, ["run.ps1", "logo.png"])
    assert list(contents) == [b"text\n", b"\0"]


def test_compute_scope_skips_generated_files_unless_change_exempts_itself(project):
    attributes = (
        "client.py linguist-generated\nlib/** linguist-vendored\nuv.lock -linguist-generated\n"
    )
    base = {"api/.gitattributes": attributes, "app.js": "run();\n", "moved.py": "a = 1\n" * 9}
    skipped = {
        "api/client.py": "b = 1\n",
        "api/lib/parser.c": b"\0",
        "dist/index.js": MINIFIED_SOURCE,
        "web/library-min.js": MINIFIED_SOURCE,
        "web/package-lock.json": "{}\n",
        "web/site.min.css": "a{}\n",
    }
    reviewed = {
        ".gitattributes": "own.py linguist-generated\n",
        "api/lib/moved.py": base["moved.py"],
        "api/uv.lock": "version = 1\n",
        "app.js": MINIFIED_SOURCE + "// Edited.\n",
        "own.py": "c = 1\n",
        ".github/workflows/lock.yml": "on: push\n",
        "deploy/db-lock.yaml": "timeout: 1\n",
        "src/find-min.js": "findMin();\n",
    }
    project.create_change(skipped | reviewed | {"moved.py": None}, base)
    _, scope = compute_change_scope(project)
    assert (set(scope.skipped), set(scope.readable_files)) == (set(skipped), set(reviewed))


def test_compute_scope_bounds_spans_when_line_lengths_differ(project):
    lines = [f"{number} {'x' * 50_000}" for number in range(12)] + ["short"] * 1000
    project.create_change({"uneven.py": "\n".join(lines) + "\n"})
    diffs = format_diffs(*compute_change_scope(project))
    assert max(map(len, diffs)) < MAX_PARTITION_SIZE.bytes * 1.05
    added_lines = (line for diff in diffs for line in diff.split("\n") if line[0].isdigit())
    assert {int(line.split()[0]) for line in added_lines} == set(range(1, len(lines) + 1))


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "utf-16-be", "utf-32"])
def test_convert_to_utf8_decodes_wide_encodings(encoding):
    assert convert_to_utf8("echo é\n".encode(encoding)) == "echo é\n".encode()


def test_is_minified_rejects_source_with_embedded_data():
    assert not skipping.is_minified(b"const logo = '" + b"A" * 5000 + b"';\n")
    assert not skipping.is_minified(MINIFIED_SOURCE.encode() + b"run();\n")


def test_compute_scope_skips_credential_stores_and_flags_withheld_source(project):
    project.create_change({"a.py": "x = 1\n"}, {"prod.tfvars": "replicas = 3\n"})
    stores = {
        ".env": "MODE=test\n",
        "local/.envrc": "# Mine.\nexport API_TOKEN=placeholder\n",
        "keys.tfvars": 'db_password = "placeholder"\n',
    }
    sources = {".envrc": "source ./bootstrap.sh\n", "prod.tfvars": "replicas = 0\n"}
    project.write_files(stores | sources)
    _, scope = compute_change_scope(project)
    assert (set(scope.skipped), set(scope.unreadable)) == (set(stores), set(sources))
    assert scope.readable_files == ("a.py",)


def test_compute_scope_flags_source_that_provider_cannot_read(project):
    skipped = {"notes.md": "Text.\n", ".gitignore": "out\n", "old.js": None, "excluded.js": "b\n"}
    project.create_change(skipped | {"a.py": "x = 1\n", "app.js": "a\n"}, {"old.js": "old();\n"})
    context, _ = compute_change_scope(project, exclude=["excluded.js"])
    context.providers = {"reviewer": RuffProvider("ruff", ProviderSettings())}
    target = context.config.target
    scope = compute_scope(context, "reviewer", target.base, target.head)
    assert (set(scope.skipped), set(scope.unreadable)) == (set(skipped), {"app.js"})


@pytest.mark.slow
def test_ruff_does_not_pass_change_with_other_source(project):
    project.create_change({"a.py": "x = 1\n", "app.js": "run();\n"})
    panel = ("panel", "--changed", "main", "--slots", "ruff,ruff", "--go")
    for command in (("fix", "--reviewer", "ruff", "--fixer", "ruff"), panel):
        assert project.run_relook(*command, "--json", expect=1).json["outcome"] == "incomplete"


def test_listed_files_are_within_size_limit():
    paths = tuple(f"{number:096}" for number in range(2000))
    listed_files = Scope(files=paths, skipped={}, partitions=()).listed_files
    assert listed_files == paths[: MAX_FILE_LIST_BYTES // 100]
