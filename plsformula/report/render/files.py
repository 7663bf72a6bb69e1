"""Safe writing of output files, such as reports and saved models.

A file is written atomically, so that a failure leaves the old version and never half a new one.
The checks keep a mistyped output path from overwriting another kind of file, such as the data.
"""

import mmap
import os
import shutil
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any, BinaryIO
from uuid import uuid4

from plsformula.errors import OptionError

#: What a file is to hold: text, bytes, or a function that writes them to the open file.
Content = str | bytes | Callable[[BinaryIO], None]


def check_writable(path: Path) -> None:
    """Raise an `OptionError` if no ordinary file can be written at `path`."""
    folder = path.resolve().parent
    if not folder.is_dir():
        raise OptionError(f"{path} cannot be written: its folder does not exist. Create it first.")
    if path.exists() and not path.is_file():
        raise OptionError(f"{path} cannot be written: it is not an ordinary file. Name a file.")
    if not os.access(folder, os.W_OK):
        raise OptionError(f"{path} cannot be written: its folder is read-only. Choose another.")


def check_replaceable(path: Path, mark: str, kind: str) -> None:
    """Raise an `OptionError` if writing to `path` would fail, or replace another kind of file.

    Parameters
    ----------
    path : Path
    mark : str
        Text that every file of the right kind contains. An empty string accepts any file.
    kind : str
        That kind of file, for the message: "a web page", for example.
    """
    check_writable(path)
    has_content = path.exists() and path.stat().st_size > 0
    if has_content and not _file_contains(path, mark):
        raise OptionError(
            f"{path} is not {kind}, so it is not replaced. Give another name, or delete it."
        )


def _file_contains(path: Path, text: str) -> bool:
    """Search a file that is not empty. It may be a large table, so it is mapped and not read."""
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        return content.find(text.encode()) >= 0


def check_report_path(path: Path) -> None:
    """Check that an HTML report can go to `path`, and would replace nothing but a web page."""
    has_html_suffix = path.suffix.lower() in (".html", ".htm")
    required_text = "" if has_html_suffix else "<html"
    check_replaceable(path, required_text, "a web page")


def write_atomically(texts: Mapping[Any, Content]) -> None:
    """Write several files, and replace none of them until all have been written in full.

    `texts` maps each path to its content. Text is encoded as UTF-8. Each goes first to a draft in
    the same folder, which is then renamed; within a folder, that is an atomic operation.
    """
    with ExitStack() as cleanup:
        drafts = {}
        for name, content in texts.items():
            check_writable(Path(name))
            path = Path(name).resolve()
            # The module tempfile is avoided, since only their owner can read the files it makes.
            draft = path.with_name(f".{uuid4().hex}.draft")
            drafts[path] = draft
            cleanup.callback(_remove_leftover_draft, draft)
            with draft.open("xb") as file:
                # The old file's permissions are applied before there is any content to expose.
                if path.exists():
                    shutil.copymode(path, draft)
                if callable(content):
                    content(file)
                else:
                    file.write(content.encode() if isinstance(content, str) else content)

        for path, draft in drafts.items():
            draft.replace(path)


def _remove_leftover_draft(draft: Path) -> None:
    """Delete a draft that a failure has kept from being renamed."""
    if draft.exists():
        draft.chmod(0o600)  # Windows does not delete a read-only file.
        draft.unlink()
