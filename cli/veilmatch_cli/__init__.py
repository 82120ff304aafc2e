"""The `veilmatch` command."""
