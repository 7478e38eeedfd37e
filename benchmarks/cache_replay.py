"""The share of prompt bytes that the review cache saves over a real repository's commits.

Usage: `python -m benchmarks.cache_replay REPOSITORY...`. The last 20 first-parent commits of each
are replayed as the pushes of one branch, which is reviewed against its base after every push.
"""

import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from benchmarks.measurement import Measurement
from benchmarks.review_cache import measure_usage
from tests.support.project import Project

COMMIT_COUNT = 20
# The reviewer's script. It reads only its prompt, and says so only under the second provider name.
SCRIPT = """
def review(task):
    if PROVIDER_NAME == "beta":
        report_usage(dependencies=[])
    return {"examined": task["files"], "findings": []}
"""
# The uncached run is last, since a later command with its reviewer would only show it again.
OPTIONS_BY_VARIANT = frozendict(
    unknown_accesses=("--reviewer=alpha",),
    no_accesses=("--reviewer=beta",),
    uncached=("--reviewer=alpha", "--no-cache"),
)


def replay_commits(repository: Path, scratch_directory: Path) -> Measurement:
    project = Project(scratch_directory)
    project.write_script(SCRIPT)
    project.run_git("fetch", "-q", "--no-tags", str(repository), "HEAD")
    listing = project.run_git("rev-list", "--first-parent", f"-{COMMIT_COUNT + 1}", "FETCH_HEAD")
    base, *commits = reversed(listing.split())
    prompt_bytes = dict.fromkeys(OPTIONS_BY_VARIANT, 0)
    for commit in commits:
        project.run_git("switch", "-q", "-C", "feature", commit)
        for variant, options in OPTIONS_BY_VARIANT.items():
            command = ("review", "HEAD", base, "--verifier=alpha", *options)
            prompt_bytes[variant] += measure_usage(project, *command).prompt_bytes
    total_bytes = prompt_bytes["uncached"]
    saved_shares = {variant: 1 - size / total_bytes for variant, size in prompt_bytes.items()}
    return Measurement(
        f"Prompt bytes saved over {len(commits)} commits, ending at {commits[-1][:9]}",
        f"{saved_shares['unknown_accesses']:.0%} of {total_bytes:,} if the reviewer's accesses are"
        f" unknown; {saved_shares['no_accesses']:.0%} if it declares that it opened no other file",
    )


def main(repositories: Sequence[str]) -> None:
    if not repositories:
        sys.exit("usage: python -m benchmarks.cache_replay REPOSITORY...")
    for repository in repositories:
        with tempfile.TemporaryDirectory() as directory:
            measurement = replay_commits(Path(repository).resolve(), Path(directory).resolve())
        print(measurement.format_row(), flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
