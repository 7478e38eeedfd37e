"""`relook doctor`, which runs the checks that precede a run's first launch, for every provider."""

import json
import sys
from dataclasses import asdict
from pathlib import Path

import click

from relook.application.cluster.status import ClusterCheck
from relook.application.plugin_checks import PluginCheck
from relook.application.provider_checks import ProviderCheck
from relook.cli.options import config_option, json_option
from relook.cli.output import create_client, print_stdout
from relook.engine.status import Code

LOGIN_DESCRIPTIONS = frozendict({True: "logged in", False: "not logged in", None: "login unknown"})


@click.command("doctor")
@json_option
@config_option
def doctor_command(as_json: bool, config: Path | None) -> None:
    """Check every provider and plug-in, and any cluster, without spending a token.

    Exits with 1 if one that is installed or configured cannot be used.

    Example: relook doctor --json
    """
    client = create_client(config)
    plugins, checks = client.check_plugins(), client.check_providers()
    cluster = client.cluster.check_connection()
    if as_json:
        providers = [check.to_dict() for check in checks]
        result = {"providers": providers, "plugins": list(map(asdict, plugins))}
        cluster_fields = {"cluster": cluster.to_dict()} if cluster else {}
        print_stdout(json.dumps({**result, **cluster_fields}, indent=2))
    else:
        print_stdout("\n".join([*map(_format_check, checks), *map(_format_plugin, plugins)]))
        if cluster:
            print_stdout(_format_cluster(cluster))
    relevant_checks = [
        check for check in checks if check.installation.installed or check.is_configured
    ]
    has_errors = any(plugin.error for plugin in plugins) or (cluster and cluster.errors)
    if has_errors or not all(check.is_ready for check in relevant_checks):
        sys.exit(Code.FAILED)


def _format_check(check: ProviderCheck) -> str:
    readiness = "ready" if check.is_ready else "not ready"
    lines = [f"{check.name:<9} {readiness:<10} {_describe_installation(check)}"]
    for label, messages in (("error", check.errors), ("note", check.notes)):
        lines += [f"  {label}: {message.removeprefix(f'{check.name}: ')}" for message in messages]
    return "\n".join(line.rstrip() for line in lines)


def _format_plugin(plugin: PluginCheck) -> str:
    readiness = "disabled" if plugin.error else "loaded"
    origin = f"plug-in of {plugin.distribution} {plugin.version}, in {plugin.group}"
    error_line = f"\n  error: {plugin.error} [{plugin.error_code}]" if plugin.error else ""
    return f"{plugin.name:<9} {readiness:<10} {origin}{error_line}"


def _format_cluster(check: ClusterCheck) -> str:
    readiness = "not ready" if check.errors else "ready"
    lines = [f"cluster   {readiness:<10} {check.address}, {check.store}, hosts: {check.host_count}"]
    for label, messages in (("error", check.errors), ("note", check.notes)):
        lines += [f"  {label}: {message}" for message in messages]
    return "\n".join(lines)


def _describe_installation(check: ProviderCheck) -> str:
    installation = check.installation
    if not installation.installed:
        return "not installed"
    if installation.tested_version is None:  # It is not an agent CLI.
        return " and ".join(installation.api_keys)
    facts = (
        f"version {installation.version or 'unknown'} (tested: {installation.tested_version})",
        LOGIN_DESCRIPTIONS[installation.logged_in],
        f"given {' and '.join(installation.api_keys) or 'no API key'}",
        "sandbox works" if installation.sandbox_works else "no sandbox",
    )
    return ", ".join(facts)
