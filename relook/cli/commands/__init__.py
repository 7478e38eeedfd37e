"""The subcommands. `relook.cli.main` imports a module only when its command is used."""
