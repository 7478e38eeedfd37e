import json

import pytest

from relook.adapters.environments.build_caches import retain_build_caches
from tests.adapters.git.checkouts import write_files

CARGO_LOCK = """
[[package]]
name = "my-app"
[[package]]
name = "serde-core"
source = "registry+https://example.com/index"
"""
DOWNLOADED_UNIT_PATHS = [
    "target/debug/.fingerprint/serde-core-0a",
    "target/debug/build/serde-core-0a",
    "target/debug/deps/libserde_core-0a.rlib",
]
LOCAL_UNIT_PATHS = [
    "target/debug/.fingerprint/my-app-0b",
    "target/debug/build/my-app-0b",
    "target/debug/deps/my_app-0b",
    "target/debug/my-app",
]


def test_retain_build_caches_keeps_only_downloaded_cargo_units_unless_vendored(tmp_path):
    unit_files = dict.fromkeys([*DOWNLOADED_UNIT_PATHS, *LOCAL_UNIT_PATHS], "")
    write_files(tmp_path, unit_files | {"Cargo.lock": CARGO_LOCK})
    assert retain_build_caches(tmp_path, {"Cargo.toml"}) == [
        "target/CACHEDIR.TAG",
        *DOWNLOADED_UNIT_PATHS,
        "target/debug/incremental",
    ]
    assert retain_build_caches(tmp_path, {"Cargo.toml", "vendor/a/.cargo-checksum.json"}) == []


@pytest.mark.parametrize(
    ("pending_entries", "is_kept"),
    [([1, 2], True), ([1], False), ([1, [2, 1]], False), (None, False)],
)
def test_retain_build_caches_keeps_build_info_only_when_nothing_was_emitted(
    tmp_path, pending_entries, is_kept
):
    build_info = {
        "fileNames": ["./a.ts", "./b.ts", "./c.d.ts"],
        "root": [[1, 2], 3],
        "affectedFilesPendingEmit": pending_entries,
    }
    file = tmp_path / "tsconfig.tsbuildinfo"
    file.write_text(json.dumps(build_info))
    assert retain_build_caches(tmp_path, {"tsconfig.json"}) == ([file.name] if is_kept else [])
    assert file.exists() == is_kept
    if is_kept:
        assert json.loads(file.read_text()) == build_info | {"checkPending": True}
