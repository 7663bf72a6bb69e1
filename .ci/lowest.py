"""Print the lowest release of each dependency that pyproject.toml allows, as pip's constraints."""

import tomllib
from pathlib import Path

project = tomllib.loads(Path("pyproject.toml").read_text("utf-8"))["project"]
for requirement in project["dependencies"] + project["optional-dependencies"]["files"]:
    name, lowest = requirement.split(">=")  # Each must have a lower bound, and no other.
    print(f"{name}=={lowest}")
