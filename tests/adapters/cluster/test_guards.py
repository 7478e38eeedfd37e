"""What drivers and hosts reject. Nothing here opens a connection."""

import os

import pytest
from pydantic import ValidationError

from relook.adapters.cluster.credentials import list_cluster_secrets
from relook.adapters.cluster.host.directory import HostDirectory
from relook.adapters.cluster.host.policy import HostPolicy
from relook.adapters.cluster.messages import ObjectReference, RunManifest, SetupStep, WorkOrder
from relook.adapters.cluster.object_store import ObjectStore
from relook.adapters.cluster.settings import ClusterSettings
from relook.adapters.executors.messages import CheckRequest, CommandRequest
from relook.adapters.git.target import Target
from relook.adapters.sandbox.settings import SandboxSettings
from relook.engine.errors import RelookError
from relook.engine.values import replace_fields

COMMIT = "1" * 40
REFERENCE = ObjectReference(key="key", digest="0" * 64, size_bytes=0)


@pytest.mark.parametrize(
    ("address", "is_loopback"),
    [
        ("127.0.0.1:7233", True),
        ("[::1]:7233", True),
        ("localhost:7233", True),
        ("127.0.0.1.example.com:7233", False),
        ("192.0.2.1:7233", False),
    ],
)
def test_settings_allow_plaintext_only_for_loopback(address, is_loopback):
    settings = ClusterSettings(address=address, store="/store")
    assert settings.requires_tls() != is_loopback
    plaintext_settings = replace_fields(settings, tls=False)
    if is_loopback:
        assert not plaintext_settings.requires_tls()
    else:
        with pytest.raises(RelookError, check=lambda error: error.code == "cluster-plaintext"):
            plaintext_settings.requires_tls()


@pytest.mark.parametrize("address", ["example.com", "http://example.com:1", "a:1@localhost:1"])
def test_settings_reject_address_that_is_not_host_and_port(address):
    with pytest.raises(ValidationError):
        ClusterSettings(address=address, store="/store")


@pytest.mark.parametrize(
    ("store", "options", "expected_code"),
    [
        (
            "s3://bucket",
            {"endpoint": "http://192.0.2.1", "allow_http": "true"},
            "cluster-plaintext",
        ),
        ("s3://bucket", {"AWS_ENDPOINT_URL": "HTTP://192.0.2.1"}, "cluster-plaintext"),
        ("http://192.0.2.1/store", {}, "invalid-cluster-settings"),
        ("memory:///", {}, "invalid-cluster-settings"),
    ],
)
def test_store_rejects_plaintext_or_unshared_location(store, options, expected_code):
    settings = ClusterSettings(address="localhost:1", store=store, store_options=options)
    with pytest.raises(RelookError, check=lambda error: error.code == expected_code):
        ObjectStore(settings)


@pytest.mark.parametrize(
    ("store", "options", "expected_secrets"),
    [
        ("s3://bucket", {"region": "us-east-1"}, {"dummy-variable"}),
        ("s3://bucket", {"secret_access_key": "dummy-option"}, {"dummy-option"}),
        ("/store", {}, set()),
    ],
)
def test_cluster_secrets_are_those_that_host_uses(monkeypatch, store, options, expected_secrets):
    variables = {"TEMPORAL_API_KEY": "dummy-api-key", "AWS_SECRET_ACCESS_KEY": "dummy-variable"}
    settings = ClusterSettings(address="localhost:1", store=store, store_options=options)
    with monkeypatch.context() as patch:
        patch.setattr(os, "environ", variables)
        secrets = list_cluster_secrets(settings)
    assert secrets == {"dummy-api-key", *expected_secrets}


def test_store_rejects_modified_object_and_keeps_first_claim(tmp_path):
    store = ObjectStore(ClusterSettings(address="localhost:1", store=str(tmp_path / "store")))
    assert [store.create_object("claim", name) for name in (b"a", b"b")] == [b"a", b"a"]
    reference = store.upload_bytes("results", b"original")
    store.write_object(reference.key, b"modified")

    with pytest.raises(RelookError, check=lambda error: error.code == "cluster-object-corrupt"):
        store.download_file(reference, tmp_path / "download/result")
    assert list((tmp_path / "download").iterdir()) == []


@pytest.mark.parametrize(
    ("manifest_changes", "request_changes", "expected_code"),
    [
        ({"is_unconfined": True}, {}, "host-forbids-unconfined"),
        ({"git_files": {"config": "[core]\neditor = true\n"}}, {}, "host-rejected-order"),
        ({"git_files": {"refs/remotes/../../HEAD": ""}}, {}, "host-rejected-order"),
        ({}, {"variables": {"PATH": "."}}, "host-rejected-order"),
        ({}, {"commit": "--all"}, "host-rejected-order"),
    ],
)
def test_policy_rejects_order_that_widens_sandbox(manifest_changes, request_changes, expected_code):
    policy = HostPolicy({}, SandboxSettings(), allows_unconfined=False, withheld_tokens=())
    manifest = RunManifest(
        target=Target.model_construct(base=COMMIT, head=COMMIT),
        checks=(),
        has_setup=False,
        is_unconfined=False,
        git_files={
            "config": "[core]\nautocrlf = true\n[core]\nprecomposeUnicode = true\n",
            "refs/remotes/origin/HEAD": "",
        },
    )
    request = CommandRequest(commit=COMMIT, command="true", timeout_seconds=1, max_output_bytes=1)
    order = WorkOrder(request=request, manifest=REFERENCE, bundles=())
    policy.validate_order(order, manifest)

    order = replace_fields(order, request=replace_fields(request, **request_changes))
    with pytest.raises(RelookError, check=lambda error: error.code == expected_code):
        policy.validate_order(order, replace_fields(manifest, **manifest_changes))


@pytest.mark.parametrize("changes", [{"tree_name": "checks"}, {"is_setup": False}])
def test_policy_rejects_setup_that_does_not_prepare_tree_of_request(changes):
    policy = HostPolicy({}, SandboxSettings(), allows_unconfined=False, withheld_tokens=())
    target = Target.model_construct(base=COMMIT, head=COMMIT)
    manifest = RunManifest(
        target=target, checks=(), has_setup=True, is_unconfined=False, git_files={}
    )
    request = CommandRequest(commit=COMMIT, command="true", timeout_seconds=1, max_output_bytes=1)

    def validate_setup(**fields):
        setup_request = CheckRequest.model_construct(commit=COMMIT, **fields)
        setup = SetupStep(attempt_id="1", request=setup_request, has_passed=True)
        order = WorkOrder(request=request, manifest=REFERENCE, bundles=(), setup=setup)
        policy.validate_order(order, manifest)

    valid_fields = {"tree_name": "checkout", "is_setup": True}
    validate_setup(**valid_fields)
    with pytest.raises(RelookError, check=lambda error: error.code == "host-rejected-order"):
        validate_setup(**valid_fields | changes)


def test_host_directory_evicts_least_recently_used_entries_but_no_active_run(tmp_path):
    directory, size_bytes = HostDirectory(tmp_path), 1 << 16
    with directory.acquire_lock():
        names = ("runs/active", "packs/old", "runs/idle", "packs/recent")
        for used_at, name in enumerate(names):
            (tmp_path / name).mkdir()
            (tmp_path / name / "data").write_bytes(os.urandom(size_bytes))
            os.utime(tmp_path / name, (used_at, used_at))

        for entry in directory.list_excess_entries(int(2.5 * size_bytes), {"active"}):
            directory.evict_entry(entry)
        directory.empty_trash()

    assert {path.parent.name for path in tmp_path.rglob("data")} == {"active", "recent"}
