"""The `onmoe` command. A command imports what is slow only when it runs, so `--help` is quick."""

from onmoe.cli.app import main

__all__ = ["main"]
