"""How `fix` and `apply` treat the user's checkout, and the kinds of project in it."""

import shutil
import subprocess
import sys
import sysconfig

import pytest

from tests.workflows.modes.fix.common import ADD, FIX, SOUND, get_finding_statuses

FIXED_ADD = ADD.replace("-", "+")


def create_uncommitted_work(project):
    project.write_files({"b.py": "stashed\n"})
    project.run_git("stash", "-q")
    project.write_files({"b.py": "staged\n"})
    project.run_git("add", "b.py")
    project.write_files({"b.py": "staged\nunstaged\n", "notes.txt": "untracked\n"})


def test_checkout_is_unchanged_when_worker_destroys_its_own_tree(project):
    project.create_change({"add.py": ADD}, base={"b.py": SOUND})
    create_uncommitted_work(project)
    before = project.snapshot_checkout()
    project.write_script("""
        def destroy_repository():
            os.system('''git reset -q --hard HEAD~1; git clean -qfdx; git stash clear
                git branch -D feature main; git push -q origin :feature; git gc -q --prune=now
                rm -rf .git''')

        def review(task):
            reply = find_bugs(task)
            destroy_repository()
            write_text("add.py", "overwritten")
            return reply

        def fix(task):
            original = read_text("add.py")
            destroy_repository()
            write_text("add.py", original)
            return repair_bugs(task)
    """)
    result = project.run_relook(*FIX, expect=0)
    assert project.snapshot_checkout() == before
    assert "A reviewer wrote to its own copy of add.py" in result.stdout
    assert "Your checkout differs from what was reviewed" in result.stdout
    assert (
        project.run_git("diff", "--name-only", "feature", project.get_status()["branch"])
        == "add.py"
    )
    project.run_git("fsck", "--no-dangling")


def test_hooks_and_signing_affect_only_apply(project):
    project.create_change({"add.py": ADD})
    for hook in ("post-checkout", "pre-commit", "reference-transaction"):
        project.write_files(
            {f".git/hooks/{hook}": f"#!/bin/sh\necho {hook} rejected it >&2\nexit 1\n"}
        )
        (project.root / ".git/hooks" / hook).chmod(0o755)
    project.run_git("config", "commit.gpgsign", "true")
    project.run_git("config", "gpg.program", "false")
    before = project.snapshot_checkout()
    assert "pre-commit rejected it" in project.run_relook(*FIX, "--apply", expect=2).stderr
    assert project.get_status()["outcome"] == "clean"
    assert project.run_git("show", f"{project.get_status()['branch']}:add.py") == FIXED_ADD.strip()
    assert project.snapshot_checkout()[0] == before[0]
    assert project.snapshot_checkout()[2:] == before[2:]


def test_apply_merges_when_branch_has_moved(project):
    project.create_change({"add.py": ADD}, base={"b.py": SOUND}).run_relook(*FIX, expect=0)
    project.commit_files({"add.py": "# Sums.\n\n\n" + ADD})
    create_uncommitted_work(project)
    project.run_relook("apply", expect=0)
    assert (project.root / "add.py").read_text() == "# Sums.\n\n\n" + FIXED_ADD
    assert project.run_git("log", "-1", "--format=%an: %s") == "A User: Fix F1: The result is wrong"
    assert project.run_git("status", "--short").split("\n") == ["MM b.py", "?? notes.txt"]


def test_apply_changes_nothing_when_merge_conflicts(project):
    project.create_change({"add.py": ADD}).run_relook(*FIX, expect=0)
    project.commit_files({"add.py": ADD.replace("a - b", "sum((a, b))")})
    before = project.snapshot_checkout()
    assert "add.py" in project.run_relook("apply", expect=2).stderr
    assert project.snapshot_checkout() == before


def test_dirty_skips_secrets_and_applies_to_working_tree(project):
    project.commit_files({"b.py": SOUND})
    create_uncommitted_work(project)
    project.write_files({"add.py": ADD, ".env": "KEY=1\n"})
    index = project.snapshot_checkout()[1]
    project.run_relook(*FIX, "--dirty", "--apply", expect=0)
    report = project.get_report()
    assert (report["reviewed"], list(report["skipped"])) == (
        ["add.py", "b.py", "notes.txt"],
        [".env"],
    )
    assert ((project.root / "add.py").read_text(), project.snapshot_checkout()[1]) == (
        FIXED_ADD,
        index,
    )


def test_fix_reviews_documents_outside_git(project):
    shutil.rmtree(project.root / ".git")
    project.write_files({"docs/sums.md": "The sum is a - b.\n", "docs/other.txt": "a - b\n"})
    project.run_relook(*FIX, "file:docs/*.md", "--apply", expect=0)
    assert (project.root / "docs/sums.md").read_text() == "The sum is a + b.\n"
    assert project.get_report()["reviewed"] == ["docs/sums.md"]


def test_fix_has_nothing_to_review_when_diff_is_empty(project):
    project.commit_files({"add.py": ADD})
    assert project.run_relook(*FIX, "--json", expect=0).json["outcome"] == "nothing-to-review"
    assert not project.list_calls()


def test_report_lists_every_changed_file_as_reviewed_or_skipped(project):
    base = {"gone.py": "x = 1\n", "old.py": SOUND * 9}
    unusual_files = {"gone.py": None, "old.py": None, "new.py": SOUND * 9, "-a b\né.py": "y = 2\n"}
    project.create_change(
        unusual_files | {"logo.png": b"\0", "big.txt": "x\n" * (1 << 20), "vendor/v.py": ADD}, base
    )
    project.write_config("exclude = ['vendor/']")
    project.run_relook(*FIX, expect=0)
    report = project.get_report()
    assert sorted(report["reviewed"]) == ["-a b\né.py", "gone.py", "new.py"]
    assert sorted(report["skipped"]) == ["big.txt", "logo.png", "vendor/v.py"]


def test_finding_is_parked_when_fixer_edits_only_submodule(project):
    project.create_change({"add.py": ADD})
    project.run_git("update-index", "--add", "--cacheinfo", f"160000,{'1' * 40},library")
    project.run_git("commit", "-q", "-m", "Add a submodule at an unavailable commit")
    project.write_script(
        "def fix(task): write_text('library/inner.py', 'x'); return {'summary': 'Done.'}"
    )
    project.run_relook(*FIX, expect=3)
    report = project.get_report()
    assert (get_finding_statuses(project), list(report["skipped"])) == (
        {"F1": "parked"},
        ["library"],
    )
    assert "Left out: library" in report["findings"][0]["reason"]


@pytest.mark.slow
def test_apply_preserves_encodings_and_line_endings_in_c_locale(project):
    files = {
        "latin.py": b"# caf\xe9\n" + ADD.encode(),
        "utf8.py": "# café\n".encode() + ADD.encode(),
        "crlf.py": ADD.replace("\n", "\r\n").encode(),
    }
    project.run_git("config", "core.autocrlf", "true")
    project.create_change(files)
    env = project.env | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    for arguments in ((*FIX, "--apply"), ("report",)):
        argv = [sys.executable, "-m", "relook", *arguments]
        subprocess.run(argv, cwd=project.root, env=env, check=True)
    for name, content in files.items():
        applied = (project.root / name).read_bytes()
        assert applied.replace(b"\r", b"") == content.replace(b"\r", b"").replace(b"-", b"+")
    assert (project.root / "crlf.py").read_bytes() == files["crlf.py"].replace(b"-", b"+")


def test_checks_import_candidate_when_project_is_editable_install(project):
    project.create_change({"src/calc/__init__.py": ADD}, base={".gitignore": ".venv\n"})
    venv = project.root / ".venv"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
    site_packages = sysconfig.get_path("purelib", vars={"base": venv})
    project.write_files({f"{site_packages}/__editable__.calc.pth": f"{project.root}/src\n"})
    project.env["PATH"] = f"{venv}/bin:{project.env['PATH']}"
    before = project.snapshot_checkout()
    project.run_relook(
        *FIX, "--check", "python -c 'import calc; assert calc.add(1, 1) == 2'", expect=0
    )
    assert project.snapshot_checkout() == before


@pytest.mark.skipif(not shutil.which("node"), reason="needs Node.js")
def test_checks_import_candidate_in_node_workspace(project):
    code = "module.exports = (a, b) => a - b + require('zero');\n"
    project.create_change({"packages/add/index.js": code}, base={".gitignore": "node_modules\n"})
    project.write_files({"node_modules/zero/index.js": "module.exports = 0;\n"})
    (project.root / "node_modules/add").symlink_to(project.root / "packages/add")
    check = f"{shutil.which('node')} -e 'process.exit(require(\"add\")(1, 1) - 2)'"
    project.run_relook(*FIX, "--check", check, expect=0)


def test_setup_runs_on_each_candidate_before_checks(project):
    project.create_change({"add.py": ADD}).write_config("setup = 'cp add.py built.py'")
    project.run_relook(*FIX, "--check", "grep 'a + b' built.py", expect=0)
    assert (
        project.run_git("diff", "--name-only", "feature", project.get_status()["branch"])
        == "add.py"
    )
