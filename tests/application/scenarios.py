"""The options with which tests start each mode through the API."""

FIX_OPTIONS = frozendict(reviewer="alpha", fixer="beta")
GATE_OPTIONS = frozendict(
    unit="sums", author="A User", reviewer="alpha", checks=["grep -q def add.py"]
)
LOOP_OPTIONS = frozendict(task="Make add() add", builder="beta", reviewer="alpha")
PANEL_OPTIONS = frozendict(slots=["alpha", "beta"], no_coverage=True)
