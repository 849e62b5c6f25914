"""The user's folders and their optui.toml. No file is read from the current or a watched folder."""

import os
import tomllib
from pathlib import Path
from typing import Literal, TypeVar

import msgspec
import platformdirs

from optui.errors import OptuiError

Schema = TypeVar("Schema")


class Workload(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A named command to rerun. A string is split as a shell would split it, but no shell runs it."""

    command: str | list[str]
    cwd: str | None = None
    metric: str | None = None
    higher_is_better: bool = False
    repeat: int | None = None
    timeout: float | None = None


class Config(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    version: Literal[1] = 1
    theme: str = "dark"
    ascii: bool = False
    keys: dict[str, str] = {}
    workloads: dict[str, Workload] = {}


def config_folder() -> Path:
    return platformdirs.user_config_path("optui")


def data_folder() -> Path:
    return platformdirs.user_data_path("optui")


def config_file() -> Path:
    return Path(os.environ.get("OPTUI_CONFIG") or config_folder() / "optui.toml")


def load_config() -> Config:
    path = config_file()
    return read_toml(path, Config) if path.exists() or os.environ.get("OPTUI_CONFIG") else Config()


def read_toml(path: Path, schema: type[Schema]) -> Schema:
    try:
        return msgspec.convert(tomllib.loads(path.read_text(encoding="utf-8-sig")), schema)
    except UnicodeDecodeError:
        raise OptuiError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except OSError as error:
        raise OptuiError(f"{path}: {error.strerror}") from None
    except (tomllib.TOMLDecodeError, msgspec.ValidationError, RecursionError) as error:
        raise OptuiError(f"{path}: {error}") from None
