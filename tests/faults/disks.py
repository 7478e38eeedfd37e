"""Small filesystems for disk faults, mounted in a namespace that no other process can see."""

import os
import shutil
import subprocess
from contextlib import contextmanager, suppress
from typing import override

import pytest

from tests.chaos.process_tree import call_in_subreaper
from tests.support.project import Project

DISK_SIZE_BYTES = 32 << 20


class MountUnavailableError(Exception):
    """This process may not create a mount namespace, or mount the disk in it."""


def _run_command(*argv):
    subprocess.run(
        argv, check=True, capture_output=True, env={"PATH": "/usr/sbin:/sbin:/usr/bin:/bin"}
    )


class Disk:
    """A tmpfs under `directory`, which a test can fill or make read-only."""

    def __init__(self, directory):
        self.directory = directory
        self.mount_point = directory / "disk"
        self.mount_point.mkdir(parents=True)

    def mount_filesystem(self):
        options = f"size={DISK_SIZE_BYTES}"
        _run_command("mount", "-t", "tmpfs", "-o", options, "tmpfs", self.mount_point)

    @contextmanager
    def fill_space(self, free_block_count=0):
        """Leave at most `free_block_count` blocks free, for the duration of the context."""
        filler_path = self.mount_point / "filler"
        with filler_path.open("wb") as file:
            while (stats := os.statvfs(self.mount_point)).f_bavail > free_block_count:
                size_bytes = (stats.f_bavail - free_block_count) * stats.f_frsize
                with suppress(OSError):  # The run has used some blocks since statvfs.
                    os.posix_fallocate(file.fileno(), file.seek(0, os.SEEK_END), size_bytes)
        yield
        filler_path.unlink()

    @contextmanager
    def remount_read_only(self):
        _run_command("mount", "-o", "remount,bind,ro", self.mount_point)
        yield
        _run_command("mount", "-o", "remount,bind,rw", self.mount_point)


class Ext4Disk(Disk):
    """An ext4 image file, which contains only what the filesystem has written to its device."""

    @property
    def image_path(self):
        return self.directory / "image"

    @override
    def mount_filesystem(self):
        if not self.image_path.exists():
            size = f"{DISK_SIZE_BYTES >> 10}k"
            _run_command("mkfs.ext4", "-q", "-b", "4096", "-E", "nodiscard", self.image_path, size)
        # Without noauto_da_alloc, ext4 hides the bug of renaming a file before syncing it.
        _run_command("mount", "-o", "loop,noauto_da_alloc", self.image_path, self.mount_point)

    def simulate_power_loss(self):
        """Discard unsynced file contents, and keep names and renames. No process may be running."""
        with (self.mount_point / "unrelated").open("wb") as file:
            file.write(b"Syncing any file commits the journal.")
            file.flush()
            os.fsync(file)
        snapshot_path = self.directory / "snapshot"
        _run_command("cp", "--sparse=always", self.image_path, snapshot_path)
        _run_command("umount", "--lazy", self.mount_point)
        snapshot_path.replace(self.image_path)
        self.mount_filesystem()

    def sync_filesystem(self):
        _run_command("sync", "--file-system", self.mount_point)


def call_on_disk(disk, function, *arguments):
    """Return `function(project, disk, *arguments)`, called in a process that has `disk` mounted.

    The project is on the disk, except for its agent directory. Skips the test if mounting fails.
    """
    try:
        return call_in_subreaper(_call_in_mount_namespace, disk, function, *arguments)
    except MountUnavailableError as error:
        pytest.skip(f"this test needs permission to mount: {error}")


def _call_in_mount_namespace(disk, function, *arguments):
    try:
        os.unshare(os.CLONE_NEWNS)
        _run_command("mount", "--make-rprivate", "/")
        disk.mount_filesystem()
    except (OSError, subprocess.CalledProcessError) as error:
        raise MountUnavailableError(str(error)) from None
    project = Project(disk.mount_point)
    project.agent_directory.symlink_to(shutil.move(project.agent_directory, disk.directory))
    return function(project, disk, *arguments)
