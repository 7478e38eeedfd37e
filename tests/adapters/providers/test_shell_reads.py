import pytest

from relook.adapters.providers.base import FileRead
from relook.adapters.providers.shell_reads import ShellReads


@pytest.mark.parametrize(
    ("script", "expected_reads"),
    [
        ("cat a.py", [FileRead("a.py")]),
        ("wc -l a.py && sed -n '1,200p' a.py", [FileRead("a.py", 1, 200)]),
        ("nl -ba 'a b.py' | sed -n '20,$p'", [FileRead("a b.py", 20)]),
        ("head -n 5 a.py\nhead -9 b.py", [FileRead("a.py", 1, 5), FileRead("b.py", 1, 9)]),
        ("head -5 src/a.py; cd src; tail -n +6 a.py", []),
        ('head -5 a.py\npython -c \'print(open("a.py")', []),
    ],
)
def test_shell_reads_lists_only_files_whose_commands_are_all_parsed(script, expected_reads):
    reads = ShellReads()
    reads.add_script(script)
    assert reads.list_file_reads() == expected_reads


def test_shell_reads_counts_no_line_of_truncated_output():
    reads = ShellReads()
    reads.add_script("cat a.py", is_truncated=True)
    reads.add_script("head -5 a.py")
    assert reads.list_file_reads() == [FileRead("a.py", 1, 0), FileRead("a.py", 1, 5)]
