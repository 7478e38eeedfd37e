"""Read the messages of the commits that the user wrote."""

from relook.adapters.git.runner import Git

_RELOOK_EMAIL = "relook@localhost"  # The author of the commits that `create_commit` makes.


def list_commit_messages(git: Git, base: str, head: str, max_count: int) -> list[str]:
    """List the messages of the last `max_count` commits in `base..head`, newest first.

    Merges and relook's own commits are omitted, since they do not describe the change.
    """
    options = ("-z", "--topo-order", "--no-merges", f"--max-count={max_count}", "--format=%ae%n%B")
    records = git.read_records("log", *options, f"{base}..{head}", "--")
    entries = (record.decode(errors="replace").partition("\n") for record in records)
    return [
        message.strip()
        for email, _, message in entries
        if email != _RELOOK_EMAIL and message.strip()
    ]
