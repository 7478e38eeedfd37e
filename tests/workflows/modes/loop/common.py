"""A small project and scripted agents, for tests that run the `loop` command."""

import textwrap

LOOP_COMMAND = ("loop", "Make add() add", "--builder", "beta", "--reviewer", "alpha")
ONLY_LOOP_COMMAND = (*LOOP_COMMAND, "--autonomous", "--only-loop")
CHECK_OPTION = ("--check", "sh check.sh")

PROJECT_FILES = frozendict(
    {"add.py": "def add(a, b):\n    return a - b\n", "check.sh": "grep -q 'a + b' add.py\n"}
)

# The default handler of each task type. A test's own script is appended, and may replace any.
DEFAULT_SCRIPT = """
import subprocess

def intake(task):
    return {"objective": "add() adds", "tier": "medium", "rationale": "Sums are wrong",
            "user_facing": False, "decisions": []}

def evals(task):
    write_text("evals/sum.sh", "grep -q 'a + b' add.py\\n")
    return {"evals": [{"id": "sum", "command": "sh evals/sum.sh"}]}

def fix_operator():
    write_text("add.py", read_text("add.py").replace("a - b", "a + b"))
    return {"summary": "Corrected the operator."}

def build(task):
    return fix_operator()

def run(task):
    result = subprocess.run(task["command"], shell=True, capture_output=True, text=True)
    return {"exit_code": result.returncode, "output": result.stdout + result.stderr}

def judge(task):
    verdict = "passed" if "a + b" in read_text("add.py") else "failed"
    return {"verdict": verdict, "evidence": "add.py"}

def newcomer(task):
    return {"path": "Added 1 and 2", "friction": [], "bugs": []}

def learn(task):
    return {"rules": [{"pattern": "Operators", "rule": "Test each operator.", "why": "Typos"}]}
"""

# A prefix for a test's script, which must have the same indentation.
USER_FACING_SCRIPT = """
        default_intake = intake
        def intake(task):
            return default_intake(task) | {"user_facing": True}
"""


def prepare_project(project, script="", files=PROJECT_FILES):
    project.commit_files(files)
    project.write_script(DEFAULT_SCRIPT + textwrap.dedent(script))


def get_stage_statuses(report):
    return {stage["name"]: stage["status"] for stage in report["stages"]}


def read_branch_file(project, path):
    return project.run_git("show", f"{project.get_status()['branch']}:{path}")
