import jinja2

from relook.workflows.reporting.template_cache import TemplateBytecodeCache


def test_template_bytecode_cache_is_optional_and_misses_when_environment_changes(tmp_path):
    module_path, cache_directory = tmp_path / "page.py", tmp_path / "__pycache__"

    def render_page(*, autoescape):
        module_path.write_text(f"autoescape = {autoescape}")
        environment = jinja2.Environment(
            loader=jinja2.DictLoader({"page": "{{ text }}"}),
            bytecode_cache=TemplateBytecodeCache(module_path),
            autoescape=autoescape,
        )
        return environment.get_template("page").render(text="<")

    assert render_page(autoescape=False) == "<"
    cache_directory.mkdir()
    assert render_page(autoescape=False) == "<"
    assert render_page(autoescape=True) == "&lt;"
    assert len(list(cache_directory.iterdir())) == 2
