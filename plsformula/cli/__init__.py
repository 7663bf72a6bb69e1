"""The command line."""

from plsformula.cli.commands import main

__all__ = ["main"]
