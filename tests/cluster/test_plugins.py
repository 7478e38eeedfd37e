"""A plug-in mode runs on a cluster whose hosts do not have the plug-in."""

import pytest

from tests.plugins.test_how_to import FILES, MODE_SOURCE, SCRIPT
from tests.plugins.test_loading import prepend_paths, write_plugin
from tests.support.cluster import get_call_host

pytestmark = pytest.mark.slow


def test_plugin_mode_makes_its_calls_on_host(cluster):
    project = cluster.project.create_change(FILES)
    project.write_script(SCRIPT)
    site = project.directory / "site"
    write_plugin(site, "relook_compat", "compat", MODE_SOURCE)
    host = cluster.add_host("--provider", "alpha=2")
    cluster.wait_for_hosts()

    before = prepend_paths(site)
    project.run_relook("compat", "--reviewer", "alpha", "--cluster", before=before, expect=3)
    project.run_relook("answer", "--json", '"major"', before=before, expect=0)
    assert list(map(get_call_host, project.list_calls())) == [host.name] * len(FILES)
