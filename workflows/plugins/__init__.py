"""What a plug-in mode is built from. Its author imports these names from `relook.plugins`."""
