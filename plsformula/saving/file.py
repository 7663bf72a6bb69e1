"""The text of a saved model: its layout, its version and its checksum."""

import hashlib
import json
from pathlib import Path
from typing import Any

import msgspec

from plsformula.errors import ModelFileError
from plsformula.saving import migrations, schema

FORMAT, VERSION = "plsformula model", 3
MAX_BYTES = 100_000_000
#: A part of the file that fits in so many characters, or is a list of values, takes one line.
_LINE = 400


def to_text(model: schema.Model) -> str:
    """Return the file's text."""
    content = {"format": FORMAT, "version": VERSION, **msgspec.to_builtins(model)}
    text = _lay_out(content | {"checksum": checksum(json.dumps(content))}, "") + "\n"
    if (size := len(text.encode())) > MAX_BYTES:
        raise ModelFileError(f"The model cannot be saved. {_too_large(size)} Select fewer columns.")
    return text


def read(path: Path) -> schema.Model:
    """Read a file, and check that it is whole and that every field has its type."""
    with path.open("rb") as file:
        size = path.stat().st_size
        data = file.read(MAX_BYTES + 1) if size <= MAX_BYTES else b""
    if (size := max(size, len(data))) > MAX_BYTES:
        raise ModelFileError(f"{path} is not a saved model. {_too_large(size)}")
    try:
        content = json.loads(data)
    except (ValueError, RecursionError) as error:
        raise ModelFileError(
            f"{path} is not a saved model, or is damaged: it is not JSON ({error}). Give a file "
            "that save() or --save wrote."
        ) from None
    if not isinstance(content, dict) or content.pop("format", None) != FORMAT:
        raise ModelFileError(f"{path} is not a saved model. Give a file that save() wrote.")
    version = content.pop("version", None)
    if isinstance(version, int | float) and version > VERSION:
        raise ModelFileError(
            f"{path} has format version {version}, which is newer than this release reads "
            f"({VERSION}). Upgrade plsformula."
        )
    try:
        if content.pop("checksum", None) != checksum(data) or version not in (1, 2, VERSION):
            raise damaged(path, "it was changed after it was saved")
        saved = msgspec.convert(content, schema.Model)
        saved = migrations.from_version_1(saved) if version == 1 else saved
        return migrations.from_version_2(saved) if version < 3 else saved
    except (msgspec.ValidationError, RecursionError) as error:
        raise damaged(path, str(error)) from None


def damaged(path: Path, why: str) -> ModelFileError:
    """Return the error for a file that cannot be trusted."""
    return ModelFileError(f"{path} is damaged: {why}. Get a fresh copy, or save the model again.")


def checksum(text: str | bytes) -> str:
    """Digest the values, whatever the spacing, the order of keys and the spelling of numbers."""
    content = json.loads(text, parse_int=float)
    content.pop("checksum", None)
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()


def _too_large(size: int) -> str:
    return f"It is too large: {size / 1e6:,.0f} MB, and the limit is {MAX_BYTES / 1e6:,.0f} MB."


def _lay_out(value: Any, indent: str) -> str:
    line = json.dumps(value, ensure_ascii=False, allow_nan=False)
    parts = value.values() if isinstance(value, dict) else value
    if len(line) <= _LINE or isinstance(value, str):
        return line
    inner = indent + "  "
    if isinstance(value, dict):
        items = (f"{inner}{json.dumps(k)}: {_lay_out(v, inner)}" for k, v in value.items())
        return "{\n" + ",\n".join(items) + f"\n{indent}}}"
    if not any(isinstance(part, dict | list | tuple) for part in parts):
        return line
    return "[\n" + ",\n".join(inner + _lay_out(part, inner) for part in parts) + f"\n{indent}]"
