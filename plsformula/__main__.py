"""Run the command line as ``python -m plsformula``."""

from plsformula.cli import main

if __name__ == "__main__":
    main(prog_name="plsformula")
