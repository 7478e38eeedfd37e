from types import SimpleNamespace

import pytest

from relook.workflows.modes.gate.cosmetic_changes import is_cosmetic_change, is_cosmetic_repair
from relook.workflows.modes.gate.lexing import MAX_LEXED_LENGTH
from tests.workflows.findings.common import make_finding
from tests.workflows.modes.gate.common import BROKEN, GATE, WITH_FIXER, write_review_script

FIRST_LINE = range(1, 2)
NO_LINES = range(0)


@pytest.mark.parametrize(
    ("path", "code", "comment"),
    [
        ("a.py", "x = 1", "# checked"),
        ("a.js", "let x = 1;", "// checked"),
        ("a.jsx", "const x = <b>1</b>;", "/* checked */"),
        ("a.ts", "let x: number = 1;", "/** checked */"),
        ("a.tsx", "const x = <b>1</b>;", "// checked"),
        ("a.c", "int x = 1;", "/* checked\n twice */"),
        ("a.h", "#define X 1", "// checked"),
        ("a.cpp", "int x = 1;", "// checked"),
        ("A.java", "class A {}", "/** checked */"),
        ("A.cs", "class A {}", "/// checked"),
        ("a.kt", "val x = 1", "// checked"),
        ("a.swift", "let x = 1", "// checked"),
        ("a.scala", "val x = 1", "// checked"),
        ("a.go", "var x = 1", "// checked"),
        ("a.rs", "const X: u8 = 1;", "/// checked"),
        ("a.rb", "x = 1", "# checked"),
        ("a.php", "<?php $x = 1;", "/** checked */"),
        ("a.pl", "my $x = 1;", "# checked"),
        ("a.lua", "x = 1", "-- checked"),
        ("a.hs", "x = 1", "-- checked"),
        ("a.ex", "x = 1", "# checked"),
        ("a.sql", "SELECT 1;", "-- checked"),
        ("a.sh", "x=1", "# checked"),
        ("a.ps1", "$x = 1", "# checked"),
        ("bin/run", "#!/usr/bin/env python3\nx = 1", "# checked"),
        ("bin/run", "#!/usr/bin/env node\nx = 1", "/* checked */"),
        ("Makefile", "all:\n\techo 1", "# checked"),
        ("a.yml", "x: 1", "# checked"),
        ("a.toml", "x = 1", "# checked"),
        ("a.tf", "x = 1", "# checked"),
        ("a.css", "a { top: 0 }", "/* checked */"),
        ("a.html", "<p>1</p>", "<!-- checked -->"),
        ("a.xml", "<p>1</p>", "<!-- checked -->"),
        ("a.md", "Run it.", "<!-- checked -->"),
    ],
)
def test_change_is_cosmetic_when_comment_is_added(path, code, comment):
    old_content = f"{code}\n".encode()
    for new_text in (f"{code}\n{comment}\n", f"{code} {comment}\n", f"{code}\n\n\n"):
        assert is_cosmetic_change(path, old_content, new_text.encode(), FIRST_LINE), new_text
    assert not is_cosmetic_change(path, old_content, f"{code}\n{code}\n".encode(), FIRST_LINE)


@pytest.mark.parametrize(
    ("path", "old_text", "new_text"),
    [
        ("a.py", "x=-1", "x = -1  \n"),
        ("a.py", "x = 1\n", "x = 1\r\n"),
        ("a.py", "if a:\n  if b:\n    c\nd\n", "if a:\n\tif b:\n\t\tc\nd\n"),
        ("a.py", "f(a, b)\n", "f(\n    a,  # first\n    b\n)\n"),
        ("a.py", "x = a + b\n", "x = a + \\\n    b\n"),
        (
            "a.py",
            "def f():\n    return 1\n",
            'def f():\n    """Return\n    one."""\n    return 1\n',
        ),
        ("a.py", "def f():\n    'Old.'\n    return 1\n", "def f():\n    r'New.'\n    return 1\n"),
        ("a.py", 'x = 1\n"""Old."""\n', 'x = 1\n"""New."""\n'),
        ("a.py", "x = 1\n# TODO\n", "x = 1\n"),
        ("a.py", "print 1 +\n", "print 1 +  # noqa\n"),
        ("a.c", "int f(){return 1;}\n", "int f()\n{\n    return 1;\n}\n"),
        ("a.json", '{"a":[1,2]}', '{\n  "a": [1, 2]\n}\n'),
        ("a.css", "a{top:0}\n", "a {\n  top: 0\n}\n"),
        ("a.sh", "if a; then\nb c\nfi\n", "if a; then\n  b \\\n    c\nfi\n"),
        ("a.yml", "a:\n  - b: [1,2]\n    c: 1\n", "a:\n    -   b:  [1, 2]\n        c: 1\n"),
        ("Makefile", "CC=gcc\nall:\n\techo 1\n", "CC = gcc\n\nall:\n\t# checked\n\techo  1\n"),
        ("Dockerfile", "FROM a\nRUN b\n", "FROM a\n# checked\nRUN b\n"),
        ("a.ini", "[a]\nb = 1\n", "[a]\n; checked\nb = 1\n"),
        ("requirements.txt", "a==1\n", "# checked\na==1\n"),
        ("a.unknown", "a b\n", "a  b\n\n// checked\n"),
        ("a.md", "Run it\ntwice.\n", "Run it twice.\n"),
        ("a.rst", "Run it.\n", "Run it.\n\n.. checked\n"),
    ],
)
def test_change_is_cosmetic_when_code_is_equivalent(path, old_text, new_text):
    assert is_cosmetic_change(path, old_text.encode(), new_text.encode(), FIRST_LINE)


@pytest.mark.parametrize(
    ("path", "old_text", "new_text"),
    [
        ("a.py", "for a in b:\n    c\n    return d\n", "for a in b:\n    c\nreturn d\n"),
        ("a.py", "if a:\n    b\n  c\n", "if a:\n    b\nc\n"),
        ("a.py", "if a:\n    b\n\tc\n", "if a:\n    b\n    c\n"),
        ("a.py", "return\nx\n", "return x\n"),
        ("a.py", "x = 'a b'\n", "x = 'a  b'\n"),
        ("a.py", "x = '# a'\n", "x = '# b'\n"),
        ("a.py", 'run(\n    """SELECT a"""\n)\n', 'run(\n    """SELECT b"""\n)\n'),
        ("a.py", 'x = \\\n"""a"""\n', 'x = \\\n"""b"""\n'),
        ("a.py", "x = 1\ny = 2\n", "x = 1\n# y = 2\n"),
        ("a.py", "x = 1\n", "# coding: latin-1\nx = 1\n"),
        ("a.yml", "a:\n  b: 1\nc: 2\n", "a:\n  b: 1\n  c: 2\n"),
        ("a.yml", "- a: 1\n    b: 2\n", "- a: 1\n  b: 2\n"),
        ("a.yml", "a:1\n", "a: 1\n"),
        ("Makefile", "all:\n    echo 1\n", "all:\n\techo 1\n"),
        ("Makefile", "all:\n\tx = 1\n", "all:\n\tx=1\n"),
        ("a.sh", "rm -r /tmp /x\n", "rm -r /tmp/x\n"),
        ("a.sh", "echo 1\r\n", "echo 1\n"),
        ("a.sh", "#!/bin/sh\necho 1\n", "#!/bin/bash\necho 1\n"),
        ("a.sh", "a \\ \nb\n", "a \\\nb\n"),
        ("a.hs", "f = do\n  a\n  b\n", "f = do\n  a\n    b\n"),
        ("a.js", "return\n  x;\n", "return x;\n"),
        ("a.js", "u = 'http://a';\n", "u = 'http://b';\n"),
        ("a.c", "#include <a.h>\n", "#include <b.h>\n"),
        ("a.c", "#define N 1\n", "#define N 2\n"),
        ("a.rs", "struct A;\n", "#[derive(Clone)]\nstruct A;\n"),
        ("a.go", "package a\n", "//go:build linux\npackage a\n"),
        ("a.css", "a .b { top: 0 }\n", "a.b { top: 0 }\n"),
        ("a.json", '{"a ": 1}\n', '{"a": 1}\n'),
        ("a.md", "# Instal\n", "# Install\n"),
        ("a.md", "Run it.\n", "Run it.\n\nMake a backup first.\n"),
        ("a.bin", "\0 a", "\0  a"),
    ],
)
def test_change_is_not_cosmetic_when_meaning_differs(path, old_text, new_text):
    assert not is_cosmetic_change(path, old_text.encode(), new_text.encode(), NO_LINES)


@pytest.mark.parametrize(
    ("old_text", "new_text", "is_cosmetic"),
    [
        ("# In minutes\nx = 1\n", "# In seconds\nx = 1\n", False),
        ("# In seconds\nx = 1\n", "# In seconds per retry\nx = 1\n", False),
        ("# Obsolete\nx = 1\n", "x = 1\n", False),
        ('"""In minutes."""\n', '"""In seconds."""\n', False),
        ("x = 1  # In minutes\n", "x = 1  # In seconds\n", False),
        ("x = 1  # In minutes\n", "x = 1  # In minutes  # checked\n", True),
        ("x = 1  # In minutes\n", "# In minutes\nx = 1\n", True),
        ("#In minutes\n", "#  In minutes\n", True),
        ("# In minutes\n", "# In\n# minutes\n", True),
        ("# In minutes\n", "# checked\n# In minutes\n", True),
        ("# In minutes\n# Old\n", "# In minutes\n# New\n", True),
    ],
)
def test_change_is_cosmetic_unless_quoted_comment_is_edited(old_text, new_text, is_cosmetic):
    actual = is_cosmetic_change("a.py", old_text.encode(), new_text.encode(), FIRST_LINE)
    assert actual == is_cosmetic


@pytest.mark.parametrize(
    ("path", "old_content", "new_content", "is_cosmetic"),
    [
        ("a.py", None, b"# TODO\n", True),
        ("a.py", None, b"x = 1\n", False),
        ("a/__init__.py", None, b'"""A package."""\n', False),
        ("py.typed", None, b"", False),
        ("a.py", b"# TODO\n", None, False),
    ],
)
def test_added_or_deleted_file_is_cosmetic_only_when_it_adds_comments(
    path, old_content, new_content, is_cosmetic
):
    assert is_cosmetic_change(path, old_content, new_content, NO_LINES) == is_cosmetic


def test_comment_line_is_cosmetic_when_file_is_too_large_to_lex():
    content = b"x = '" + b"a" * MAX_LEXED_LENGTH + b"'\n"
    assert is_cosmetic_change("a.py", content, content + b"# checked\n", FIRST_LINE)
    assert not is_cosmetic_change("a.py", content, content + b"y = 1\n", FIRST_LINE)


def test_gate_returns_to_owner_when_fixer_only_adds_comment(project):
    project.create_change({"add.py": BROKEN})
    project.write_script("""
        def fix(task):
            write_text("add.py", read_text("add.py") + "# checked")
            return {"summary": "Done"}
    """)
    status = project.run_relook(*WITH_FIXER, "--json", expect=1).json
    assert (status["outcome"], status["branch"]) == ("returned-to-owner", None)
    assert "F1 (add.py:2)" in status["blocker"]
    assert status["findings"][0]["status"] == "open"


def test_gate_returns_to_owner_when_user_only_adds_docstring_for_one_finding(project):
    project.create_change({"add.py": BROKEN, "more.py": BROKEN})
    project.run_relook(*GATE, expect=3)
    documented = BROKEN.replace(":\n", ':\n    """Add."""\n')
    project.commit_files({"add.py": BROKEN.replace("-", "+"), "more.py": documented})
    status = project.run_relook(*GATE, "--json", expect=1).json
    assert status["outcome"] == "returned-to-owner"
    assert "F2 (more.py:2)" in status["blocker"]
    assert "F1" not in status["blocker"]


def test_gate_closes_when_repair_edits_quoted_comment_or_caller_or_file_mode(project):
    files = {"add.py": BROKEN, "limits.py": "# In minutes\nx = 1\n", "run.sh": "true\n"}
    project.create_change(files, base={"caller.py": "add(1, 2)\n"})
    write_review_script(
        project,
        "make_finding('add.py', 2, write_set=['caller.py'])",
        "make_finding('limits.py', 1)",
        "make_finding('run.sh', 1)",
    )
    project.run_relook(*GATE, expect=3)
    (project.root / "run.sh").chmod(0o755)
    project.commit_files(
        {
            "add.py": f"# The caller negates b.\n{BROKEN}",
            "caller.py": "add(1, -2)\n",
            "limits.py": "# In seconds\nx = 1\n",
            "run.sh": "# Run directly.\ntrue\n",
        }
    )
    assert project.run_relook(*GATE, "--json", expect=0).json["outcome"] == "closed"


@pytest.mark.parametrize(
    ("repaired", "is_cosmetic"),
    [(b"# Licensed\n# Note\nx = 1\n", False), (b"# Reworded\nx = 1\n", True)],
)
def test_finding_on_deleted_comment_is_repaired_only_by_restoring_it(repaired, is_cosmetic):
    contents = {"old": b"# Note\nx = 1\n", "new": repaired}
    workspace = SimpleNamespace(read_file=lambda commit, path: contents[commit])
    context = SimpleNamespace(workspace=workspace, get_patches=lambda old, new: {})
    finding = make_finding(1, 1, "# Licensed")
    assert is_cosmetic_repair(context, "old", "new", finding, ["a.py"]) == is_cosmetic
