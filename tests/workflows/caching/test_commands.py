"""The review cache, through the commands that use it."""

import json
import shutil

import pytest

from tests.workflows.modes.panel.common import write_panel_script

pytestmark = pytest.mark.slow

REVIEW = ("review", "--reviewer", "alpha", "--verifier", "beta")
PANEL = ("panel", "src", "--slots", "alpha,beta", "--go", "--fail-on", "major")
FILES = frozendict(
    {
        "src/add.py": "def add(a, b):\n    return a - b\n",
        "src/either.py": "def both(a, b):\n    return a or b\n",
        "src/rates.py": "RATE = 1\n",
        "src/prices.py": "from rates import RATE\n",
        "src/names.py": "NAME = 'x'\n",
    }
)
WRITE_UP_SCRIPT = """
def write_up(task):
    ids = [item["id"] for item in task["defects"]]
    return {"defects": [
        {"defect": item["id"], "what_goes_wrong": item["place"], "fix": "", "cross_references": ids}
        for item in task["defects"]
    ]}
"""


def run_and_list_calls(project, *arguments, expect=1):
    """Run the command, and return the calls that it made."""
    earlier_count = len(project.list_calls())
    project.run_relook(*arguments, expect=expect)
    return project.list_calls()[earlier_count:]


def collect_read_files(calls):
    return {*call["task"]["files"] for call in calls if call["role"] in ("review", "read")}


def list_open_files(report):
    return sorted(item["file"] for item in report["findings"] if item["status"] == "established")


def test_review_rereads_only_changed_files_and_their_dependents(project):
    project.write_script(
        "def review(task):\n report_usage(input_tokens=500)\n return find_bugs(task)"
    )
    project.create_change(FILES)
    assert collect_read_files(run_and_list_calls(project, *REVIEW)) == FILES.keys()

    project.commit_files({"src/rates.py": "RATE = 2\n"})
    preview = project.run_relook(*REVIEW, "--dry-run", expect=0)
    calls = run_and_list_calls(project, *REVIEW)

    report = project.get_report()
    assert "cache: 3 of 5 files" in preview.stdout + preview.stderr
    assert [call["role"] for call in calls] == ["review"]
    assert collect_read_files(calls) == {"src/rates.py", "src/prices.py"}
    assert list_open_files(report) == ["src/add.py", "src/either.py"]
    assert sorted(report["reviewed"]) == sorted(FILES)
    assert report["cache"]["reused_files"] == ["src/add.py", "src/either.py", "src/names.py"]
    assert report["cache"]["reused_verdict_count"] == 2
    assert report["cache"]["saved_tokens"] == 300


def test_review_makes_no_call_after_rebase_or_in_clone_with_restored_cache(project):
    project.create_change(FILES)
    project.run_relook(*REVIEW, expect=1)
    project.run_git("switch", "-q", "main")
    project.commit_files({"README.md": "Reworded.\n"})
    project.run_git("switch", "-q", "feature")
    project.run_git("rebase", "-q", "main")
    project.run_git("commit", "-q", "--amend", "-m", "Another message")
    assert run_and_list_calls(project, *REVIEW) == []

    clone = project.create_clone()
    cache_directory = project.run_relook("cache", "info", "--json", expect=0).json["directory"]
    clone.env["RELOOK_CACHE_DIR"] = shutil.copytree(cache_directory, f"{clone.directory}/restored")
    call_count = len(project.list_calls())
    clone.run_relook(*REVIEW, "--config", project.config, expect=1)
    assert len(project.list_calls()) == call_count
    assert list_open_files(clone.get_report()) == ["src/add.py", "src/either.py"]


def test_intended_verdict_is_reused_only_while_its_commit_message_remains(project):
    project.write_script("""
        def verify(task):
            status = "intended" if "Change things" in PROMPT else "confirmed_by_reading"
            return {"verdicts": [{"candidate": task["candidates"][0]["id"], "status": status}]}
    """)
    project.create_change({"src/add.py": FILES["src/add.py"]})
    project.run_relook(*REVIEW, expect=0)
    project.commit_files({"README.md": "Reworded.\n"}, "Reword the README")
    assert [call["role"] for call in run_and_list_calls(project, *REVIEW, expect=0)] == ["review"]

    project.run_git("reset", "-q", "--soft", "main")
    project.run_git("commit", "-q", "-m", "Squash both commits")
    assert [call["role"] for call in run_and_list_calls(project, *REVIEW)] == ["verify"]


def test_review_rereads_every_file_when_input_changes_or_cache_is_unusable(project):
    project.create_change({"src/names.py": "NAME = 'x'\n"})
    intent_path = project.directory / "intent.md"
    intent_path.write_text("Add a name.")
    cache_path = project.directory / "home" / "cache" / "reviews-1.db"

    def is_reread(*options):
        project.commit_files({"notes.txt": f"{len(project.list_calls())}\n"})
        calls = run_and_list_calls(project, *REVIEW, *options, expect=0)
        return "src/names.py" in collect_read_files(calls)

    assert is_reread("--no-cache")
    assert not cache_path.exists()
    assert is_reread()
    assert not is_reread()
    assert is_reread("--new")
    assert is_reread("--intent", intent_path)
    assert is_reread("--reviewer-model", "other")
    project.write_script("# Another version of the provider's program.")
    assert is_reread()
    project.run_git("switch", "-q", "main")
    project.commit_files({"src/REVIEW.md": "Names are long."})
    project.run_git("switch", "-q", "feature")
    project.run_git("rebase", "-q", "main")
    assert is_reread()
    cache_path.write_bytes(b"garbage" * 1000)
    assert is_reread()
    assert not is_reread()
    project.run_relook("cache", "clear", expect=0)
    assert project.run_relook("cache", "info", "--json", expect=0).json["entry_count"] == 0


def test_review_stores_nothing_when_read_is_incomplete(project):
    project.write_script('def review(task): return {"examined": task["files"][1:], "findings": []}')
    project.create_change(FILES)

    project.run_relook(*REVIEW, expect=1)

    assert project.run_relook("cache", "info", "--json", expect=0).json["entry_count"] == 0


def test_review_rejects_cache_directory_inside_repository(project):
    project.create_change(FILES)
    project.env["RELOOK_CACHE_DIR"] = str(project.root / ".cache")

    result = project.run_relook(*REVIEW, expect=2)

    assert result.error_code == "cache-in-repository"


def test_fix_reuses_review_but_gate_does_not(project):
    project.create_change(FILES)
    project.run_relook("review", "--reviewer", "alpha", "--verifier", "alpha", expect=1)

    calls = run_and_list_calls(project, "fix", "--reviewer", "alpha", "--fixer", "beta", expect=0)

    first_fix_index = [call["role"] for call in calls].index("fix")
    assert collect_read_files(calls[:first_fix_index]) == set()
    assert collect_read_files(calls[first_fix_index:]) >= {"src/add.py", "src/either.py"}
    gate = ("gate", "--unit", "u", "--author", "me", "--reviewer", "alpha", "--fixer", "beta")
    calls = run_and_list_calls(project, *gate, "--check", "true", expect=None)
    assert collect_read_files(calls) == FILES.keys()


def test_panel_reuses_reads_verdicts_clusters_and_descriptions(project):
    write_panel_script(project, WRITE_UP_SCRIPT)
    project.commit_files({**FILES, "src/test_add.py": "import add\n"})
    project.run_relook(*PANEL, expect=1)
    first_report = project.get_report()

    project.commit_files({"README.md": "Unrelated.\n"})
    assert run_and_list_calls(project, *PANEL) == []
    assert project.get_report()["clusters"] == first_report["clusters"]

    project.commit_files({"src/a.py": "def divide(a, b):\n    return a / b\n"})
    calls = run_and_list_calls(project, *PANEL)
    report = project.get_report()
    assert collect_read_files(calls) == {"src/a.py"}
    later_tasks = [call["task"] for call in calls if call["role"] in ("verify", "write-up")]
    assert "src/add.py" not in json.dumps(later_tasks)
    assert list_open_files(report) == ["src/a.py", "src/add.py", "src/either.py"]
    assert [item["cross_references"] for item in report["clusters"]] == [[], ["D3"], ["D2"]]


def test_check_cannot_reach_cache_when_sandbox_opens_its_parent(project):
    cache_directory = project.directory / "shared-cache"
    project.env["RELOOK_CACHE_DIR"] = str(cache_directory)
    project.create_change({"src/names.py": "NAME = 'x'\n"})
    project.run_relook(*REVIEW, expect=0)
    sibling_path, forged_path = project.directory / "sibling", cache_directory / "forged"
    check = f"touch {forged_path}; cat {cache_directory}/*.db > {sibling_path}; true"

    project.run_relook("fix", "--reviewer=alpha", "--fixer=beta", "--check", check, expect=0)

    assert sibling_path.read_bytes() == b""
    assert not forged_path.exists()
