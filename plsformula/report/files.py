"""Writing files whole or not at all."""

import os
import shutil
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from plsformula.errors import OptionError


def check_writable(path: Path) -> None:
    """Refuse a path that cannot become a file."""
    folder = path.resolve().parent
    if not folder.is_dir():
        raise OptionError(f"{path} cannot be written: its folder does not exist. Create it first.")
    if path.exists() and not path.is_file():
        raise OptionError(f"{path} cannot be written: it is not an ordinary file. Name a file.")
    if not os.access(folder, os.W_OK):
        raise OptionError(f"{path} cannot be written: its folder is read-only. Choose another.")


def write_whole(texts: Mapping[Any, str]) -> None:
    """Write each text beside its path, and move them into place once all are written."""
    with ExitStack() as stack:
        drafts = {}
        for name, text in texts.items():
            check_writable(Path(name))
            path = Path(name).resolve()
            drafts[path] = Path(stack.enter_context(TemporaryDirectory(dir=path.parent)), "draft")
            drafts[path].write_text(text, encoding="utf-8")
            if path.exists():
                shutil.copymode(path, drafts[path])
        for path, draft in drafts.items():
            draft.replace(path)
