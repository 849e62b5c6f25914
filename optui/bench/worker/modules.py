"""Importing generated source. Triton reads a kernel's text back from its file, so there has to be one."""

from __future__ import annotations

import hashlib
import importlib.util
import os
import sys
from pathlib import Path
from types import ModuleType

from optui.errors import OptuiError, explain


def import_file(path: Path, name: str) -> ModuleType:
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    try:
        # Not through the loader, whose bytecode cache can miss an edit made within the same second.
        exec(compile(path.read_bytes(), str(path), "exec", dont_inherit=True), vars(module))
    except BaseException:
        del sys.modules[name]
        raise
    return module


def import_source(source: str, folder: Path) -> ModuleType:
    """The file is named by its content, so workers can share a folder."""
    name = f"optui_{hashlib.sha256(source.encode()).hexdigest()[:20]}"
    if name not in sys.modules:
        path, partial = folder / f"{name}.py", folder / f"{name}.{os.getpid()}.tmp"
        try:
            folder.mkdir(parents=True, exist_ok=True)
            partial.write_text(source, encoding="utf-8")
            partial.replace(path)
        except OSError as error:
            raise OptuiError(f"Generated source cannot be saved. {explain(error)}") from None
        import_file(path, name)
    return sys.modules[name]
