"""A repository with bug-fix commits, and label files in the formats of the public benchmarks."""

BUGS = {"add": ("a - b", "a + b"), "multiply": ("a / b", "a * b"), "both": ("a or b", "a and b")}
FIX_MARKER = "ticket-4711"  # In each fix's message, regression test and changelog entry.
BUG_LINE = 8
URL = "https://github.com/acme/shop/pull/7"


def make_function(name, expression):
    """Return a function that computes `expression` on `BUG_LINE`."""
    statements = "".join(f"    trace.append('{name} {step}')\n" for step in range(6))
    return f"def {name}(a, b, trace):\n{statements}    result = {expression}\n    return result\n"


def make_module(name, expression):
    return f"{make_function(name, expression)}\n\n{make_function(f'{name}_size', 'len(trace)')}"


def create_history(project, names=tuple(BUGS)):
    """Commit a bug for each of `names`, and then its regression test, changelog entry and fix."""
    project.commit_files({f"{name}.py": make_module(name, BUGS[name][0]) for name in names})
    for name in names:
        project.commit_files({f"tests/test_{name}.py": f"# {FIX_MARKER} {name}\n"}, "Add a test")
        files = {
            f"{name}.py": make_module(name, BUGS[name][1]),
            "CHANGELOG.md": f"{FIX_MARKER} {name}\n",
        }
        project.commit_files(files, f"Fix {name} ({FIX_MARKER})")


def make_aacr_labels(base, head, **comment_fields):
    comment = {
        "is_ai_comment": False,
        "note": "It subtracts.",
        "path": "add.py",
        "side": "right",
        "from_line": BUG_LINE,
        "to_line": BUG_LINE,
        "category": "Code Defect",
    }
    pull_request = {"githubPrUrl": URL, "source_commit": base, "target_commit": head}
    return [pull_request | {"change_line_count": 9, "comments": [comment | comment_fields]}]


def make_martian_labels():
    comments = [
        {"comment": "add subtracts", "severity": "High", "category": "bug"},
        {"comment": "The name is vague", "severity": "Low", "category": "style"},
        {"comment": "trace grows forever", "severity": "Low", "category": "perf"},
    ]
    return [{"pr_title": "Support addition", "url": URL, "comments": comments}]


def index_scores(report, stage):
    """Return the scores at `stage`, by names such as "alpha+beta"."""
    scores = (score for score in report["scores"] if score["stage"] == f"{stage}_verification")
    return {"+".join(score["reviewers"]): score for score in scores}
