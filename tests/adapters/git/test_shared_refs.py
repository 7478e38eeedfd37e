"""The refs that leave the user's machine."""

from relook.adapters.git.shared_refs import list_ref_tips, read_shared_files
from relook.adapters.git.target import pin_change
from relook.adapters.git.workspace import Workspace


def test_shared_files_omit_refs_that_run_does_not_need(project, tmp_path_factory):
    project.commit_files({"first.txt": ""})
    project.run_git("tag", "-a", "-m", "Release", "v1")
    project.run_git("checkout", "-qb", "private")
    project.commit_files({"private.txt": ""})
    private_commit = project.run_git("rev-parse", "HEAD")
    project.run_git("tag", "private-tag")
    project.run_git("checkout", "-qb", "release/1", "main")
    project.commit_files({"release.txt": ""})
    for name in ("release/1", "stable", "default", "other"):
        project.run_git("update-ref", f"refs/remotes/origin/{name}", "HEAD")
    project.run_git("symbolic-ref", "refs/remotes/origin/HEAD", "refs/remotes/origin/default")
    project.run_git("checkout", "-qb", "feature", "main")
    project.commit_files({"feature.txt": ""})
    staging_directory = tmp_path_factory.mktemp("staging")
    target = pin_change(staging_directory, project.root, None, "release/1", dirty=False)

    files = read_shared_files(Workspace(staging_directory), target, ["git diff origin/stable...@"])

    assert files["packed-refs"].decode().split()[1::2] == [
        "refs/heads/feature",
        "refs/heads/main",
        "refs/heads/release/1",
        "refs/remotes/origin/default",
        "refs/remotes/origin/release/1",
        "refs/remotes/origin/stable",
        "refs/tags/v1",
    ]
    assert target.head in list_ref_tips(files)
    assert private_commit not in list_ref_tips(files)
