import pytest

from relook.adapters.symbols.languages import get_grammar
from relook.adapters.symbols.outline import Definition, extract_outline

# In each, `total` is defined on lines 2 to 4 and calls `add` on line 3. Line 1 is a comment.
SOURCES = {
    "a.py": "# add\n@cache\ndef total(x): add(\n    'add')\n",
    "a.js": "// add\nconst total = (x) => {\n  return add(x)\n}\n",
    "a.ts": "// add\nexport function total(x: number): number {\n  return add(x)\n}\n",
    "a.tsx": "// add\nfunction total(x: Props) {\n  return <b>{add(x)}</b>\n}\n",
    "a.go": "package a // add\nfunc (c *Cart) total() int {\n\treturn c.add()\n}\n",
    "a.rs": "impl Cart { // add\nfn total(&self) -> u8 {\n    self.add()\n}}\n",
    "A.java": "class A { // add\nint total() {\n  return add();\n}}\n",
    "a.c": "/* add */\nstatic char *total(int x) {\n  return add(x);\n}\n",
    "a.cpp": "// add\nint &shop::Cart::total() {\n  return add<int>();\n}\n",
    "a.rb": "# add\ndef self.total(x)\n  add(x)\nend\nputs 1\n",
    "a.cs": "// add\n  public int total(int x) {\n    return add(x);\n  }\n",
}


@pytest.mark.parametrize("path", SOURCES)
def test_extract_outline_finds_definitions_and_references(path):
    source, grammar = SOURCES[path], get_grammar(path)
    outline = extract_outline(source.encode(), grammar)
    assert outline.list_enclosing_definitions(3)[-1] == Definition("total", 2, 4)
    assert outline.references["add"] == [3]
    assert "total" not in outline.references
    for encoding in ("utf-8-sig", "utf-16"):
        assert extract_outline(source.replace("\n", "\r\n").encode(encoding), grammar) == outline


def test_extract_outline_keeps_valid_definitions_when_syntax_is_broken():
    source = b"def first():\n    pass\n\xff ) ) def\n\nLIMIT = 3\n"
    names = {item.name for item in extract_outline(source, get_grammar("a.py")).definitions}
    assert "first" in names
