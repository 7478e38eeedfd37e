"""The life of a pull request, through the `relook` command, on any forge."""

import hashlib
import os
import signal
from collections import Counter

import httpx2

from tests.support.project import Project

BASE_FILES = frozendict({"cart.py": "def total(a, b):\n    return 0\n"})
FIRST_PUSH = frozendict(
    {
        "cart.py": "def total(a, b):\n    return a - b\n",
        "tax rules.py": "def scale(a, b):\n    return a / b\n",
    }
)
# It fixes one defect, moves the other, and adds a third.
SECOND_PUSH = frozendict(
    {
        "cart.py": "def total(a, b):\n    return a + b\n",
        "tax rules.py": "import math\n\n\ndef scale(a, b):\n    return a / b\n",
        "access.py": "def is_allowed(a, b):\n    return a or b\n",
    }
)
SCRIPT = """
def review(task):
    assert "For invoices." in PROMPT
    write_text(os.path.join(AGENT_DIRECTORY, "environment.txt"), repr(os.environ))
    return find_bugs(task)
"""
ROLES = ("--reviewer", "alpha", "--verifier", "beta")


def create_author(directory):
    return Project(directory / "author").create_change(FIRST_PUSH, BASE_FILES)


def prepare_reviewer(project, author, forge, token):
    """Make `project` a shallow clone that has only the base of the pull request."""
    project.run_git("fetch", "-q", "--depth=1", author.root.as_uri(), "main")
    project.run_git("reset", "-q", "--hard", "FETCH_HEAD")
    project.run_git("remote", "add", "origin", forge.clone_url)
    project.write_config(forge.format_config())
    project.write_script(SCRIPT)
    project.env["FORGE_ACCESS"] = token


def get_comment_states(forge):
    """Return the sorted position and first word of relook's inline comments."""
    return sorted(
        (*comment.position, comment.body.split("\n\n")[1].split()[0].strip("*:"))
        for comment in forge.list_comments()
        if comment.author == "bot" and comment.position
    )


def list_summaries(forge):
    return [item for item in forge.list_comments() if item.author == "bot" and not item.position]


def kill_after_first_new_request(journal_path):
    """Return a `before` hook that kills the command after a request that no earlier one sent."""

    def install_hook():
        send_request, sent_counts = httpx2.Client.send, Counter()

        def send_and_kill(client, request):
            response = send_request(client, request)
            key = f"{request.method} {request.url} {hashlib.sha256(request.content).hexdigest()}"
            sent_counts[key] += 1
            entry = f"{key} {sent_counts[key]}\n"
            with journal_path.open("a+") as journal:
                journal.seek(0)
                if entry not in journal.readlines():
                    journal.write(entry)
                    journal.flush()
                    os.kill(os.getpid(), signal.SIGKILL)
            return response

        httpx2.Client.send = send_and_kill

    return install_hook


class Scenario:
    """With `kills_each_request`, each review is killed after every request that it sends."""

    def __init__(self, project, author, forge, *, kills_each_request):
        self.project, self.author, self.forge = project, author, forge
        self.kills_each_request = kills_each_request
        self.killed_requests = []

    def run_review(self, expected_exit_code):
        journal_path = self.project.directory / "requests.txt"
        journal_path.write_text("")
        before = kill_after_first_new_request(journal_path) if self.kills_each_request else None
        arguments = ("review", "--pr", "1", "--comment", *ROLES)
        while (result := self.project.run_relook(*arguments, before=before)).exit_code < 0:
            pass
        assert result.exit_code == expected_exit_code, result.stderr
        self.killed_requests += journal_path.read_text().splitlines()

    def run_all_steps(self):
        project, forge = self.project, self.forge
        checkout, refs = project.snapshot_checkout(), project.run_git("for-each-ref")

        self.run_review(expected_exit_code=1)
        assert get_comment_states(forge) == [
            ("cart.py", "new", 2, "Major"),
            ("tax rules.py", "new", 2, "Major"),
        ]
        (first_summary,) = list_summaries(forge)
        assert forge.head[:12] in first_summary.body
        assert len(project.list_calls("review")) == 1

        self.author.commit_files(SECOND_PUSH)
        forge.update_head()
        comments = {item.position[0]: item for item in forge.list_comments() if item.position}
        forge.add_reply("reader", comments["tax rules.py"], "relook dismiss: trust me")
        self.run_review(expected_exit_code=1)
        assert get_comment_states(forge) == [
            ("access.py", "new", 2, "Major"),
            ("cart.py", "new", 2, "Resolved"),
            ("tax rules.py", "new", 2, "Major"),
        ]

        for comment in forge.list_comments():
            if comment.author == "bot" and comment.position and "Resolved" not in comment.body:
                forge.add_reply("maintainer", comment, "relook dismiss: intended")
        self.run_review(expected_exit_code=0)
        assert [state for *_, state in get_comment_states(forge)] == [
            "Dismissed",
            "Resolved",
            "Dismissed",
        ]
        (summary,) = list_summaries(forge)
        assert summary.id == first_summary.id
        assert forge.head[:12] in summary.body
        findings = project.get_report()["findings"]
        assert [finding["status"] for finding in findings] == ["dismissed", "dismissed"]

        assert (project.snapshot_checkout(), project.run_git("for-each-ref")) == (checkout, refs)
        assert list_files_with_token(project) == []


def list_files_with_token(project):
    """The workers' environment, the runs and the git directory are all among the files."""
    assert (project.agent_directory / "environment.txt").exists()
    token = project.env["FORGE_ACCESS"].encode()
    paths = (path for path in project.directory.rglob("*") if path.is_file())
    return [path for path in paths if token in path.read_bytes()]
