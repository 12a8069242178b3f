"""Config files as people keep them: JSON with comments, YAML or TOML, with their parents."""

from __future__ import annotations

import importlib
import io
import json
import os
import re
from pathlib import Path
from typing import Any, BinaryIO

from tinyenc import _core
from tinyenc.config._diagnostics import ConfigError, error_at, list_keys, over_limit, path_to
from tinyenc.config._plain import to_plain

__all__ = ["read_config", "read_file", "read_stream"]

MAX_PARENTS = 64
_SYNTAXES = {".yaml": "_yaml", ".yml": "_yaml", ".toml": "_toml"}


def read_config(path: str | os.PathLike[str], key: str | None = None) -> dict[str, Any]:
    """Reads a config file into a dict, without judging what it says.

    If the config has the key "parent", the file that it names is merged in, as instant-ngp does.

    Args:
        path: The file. It is read as YAML if its name ends in `.yaml` or `.yml`, and as TOML if it
            ends in `.toml`. Any other is JSON, which may have comments and trailing commas.
        key: Picks a part of the file, such as "model.geometry.encoding".

    Returns:
        The config, as plain dicts, lists, numbers and strings.

    Raises:
        ConfigError: The text cannot be understood, or `key` is not in it.
        OSError: The file cannot be read.

    Examples:
        >>> from pathlib import Path
        >>> _ = Path("nerf.yaml").write_text("model: {encoding: {otype: HashGrid}}")
        >>> tinyenc.read_config("nerf.yaml", key="model.encoding")
        {'otype': 'HashGrid'}
    """
    return read_file(path, key, [])


def read_file(path: str | os.PathLike[str], key: str | None, parents: list[Path]) -> dict[str, Any]:
    """Adds each parent that it opens to `parents`, which starts empty."""
    with Path(path).open("rb") as stream:
        return read_stream(stream, Path(path), key, parents)


def read_stream(
    stream: BinaryIO, path: Path, key: str | None, parents: list[Path]
) -> dict[str, Any]:
    """`path` gives the syntax, the folder of the parents, and the name in messages."""
    try:
        config = _pick(_inherit(_parse(stream, path), path, parents), key or "")
        if not isinstance(config, dict):
            found = "a list" if isinstance(config, list) else json.dumps(config)[:60]
            raise error_at(key or "", f"expected an object with keys, got {found}")
    except ConfigError as error:
        raise ConfigError(f"{path}: {error}", error.diagnostics) from None
    return config


def _parse(stream: BinaryIO, path: Path) -> Any:
    data = stream.read(_core.MAX_CONFIG_BYTES + 1)
    if len(data) > _core.MAX_CONFIG_BYTES:
        raise over_limit("", f"more than {_core.MAX_CONFIG_BYTES} bytes")
    try:
        text = io.TextIOWrapper(io.BytesIO(data), json.detect_encoding(data)).read()
    except UnicodeError as error:
        raise ConfigError(f"expected text saved as UTF-8: {error}") from None
    if not text.strip():
        raise ConfigError("the file is empty")
    if syntax := _SYNTAXES.get(path.suffix.lower()):
        return to_plain(importlib.import_module(f"{__name__}.{syntax}").parse(text), "")
    # The core reads comments, trailing commas, NaN and Infinity.
    return to_plain(json.loads(_core.plain_json(text)), "")


def _inherit(config: Any, first: Path, parents: list[Path]) -> Any:
    """Merges in the parents of the last file that was read, as instant-ngp does."""
    # In another program's file, `parent` can mean anything.
    if not isinstance(config, dict) or not isinstance(config.get("parent"), str):
        return config
    chain = [first, *parents]
    path = chain[-1].parent / config.pop("parent")
    if not os.path.isfile(path):  # noqa: PTH113 (Path.is_file raises for a name that is too long)
        raise error_at("parent", f"there is no file {str(path)[:300]!r}")
    if os.path.realpath(path) in map(os.path.realpath, chain):
        raise error_at("parent", "a cycle of parents: " + " -> ".join(map(str, [*chain, path])))
    if len(chain) > MAX_PARENTS:
        raise over_limit("parent", f"more than {MAX_PARENTS} parents")
    parents.append(path)
    try:
        with path.open("rb") as stream:
            parent = _parse(stream, path)
        if not isinstance(parent, dict):
            raise ConfigError("expected an object with keys")
    except (ConfigError, OSError) as error:
        raise error_at("parent", f"in {path}: {error}") from None
    return _merge_patch(_inherit(parent, first, parents), config)


def _merge_patch(target: Any, patch: Any) -> Any:
    """RFC 7386: objects merge, null deletes, and anything else replaces."""
    if not isinstance(patch, dict):
        return patch
    merged = target if isinstance(target, dict) else {}
    for key, value in patch.items():
        if value is None:
            merged.pop(key, None)
        else:
            merged[key] = _merge_patch(merged.get(key), value)
    return merged


def _pick(config: Any, key: str) -> Any:
    path = ""
    for step in re.findall(r"[^.\[\]]+", key):
        if isinstance(config, dict) and step in config:
            config, path = config[step], path_to(path, step)
        elif isinstance(config, list) and step in map(str, range(len(config))):
            config, path = config[int(step)], f"{path}[{step}]"
        else:
            if isinstance(config, dict):
                found = "the keys " + list_keys(config) if config else "no keys"
            else:
                found = f"{len(config)} items" if isinstance(config, list) else "a single value"
            raise error_at(path_to(path, step), f"not found; {path or 'the file'} has {found}")
    return config
