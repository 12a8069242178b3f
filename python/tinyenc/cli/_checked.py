"""What checking a file has found."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from tinyenc._model import Encoding
from tinyenc.cli._common import report
from tinyenc.config._diagnostics import Diagnostic

if TYPE_CHECKING:
    from tinyenc.checkpoint._contents import Contents, Field


class Section(NamedTuple):
    """A valid encoding, network or convolution of a file."""

    name: str | None
    """Its key in a whole config; None if it is all there is."""
    path: str
    canonical: dict[str, Any]
    encoding: Encoding | None
    contents: Contents | None = None
    """The values of an encoding that comes from a checkpoint."""


class CheckedFile(NamedTuple):
    name: str
    config: dict[str, Any]
    sections: list[Section]
    diagnostics: list[Diagnostic]
    """Errors, warnings, and remarks with the severity "note"."""
    contents: Contents | None = None
    """What was loaded, if the file is a checkpoint."""
    field: Field | None = None
    """What was loaded instead, if all of a field was read."""
    sources: Sequence[str | Path] = ()
    """Every file that was read, which no output may replace."""

    @property
    def is_valid(self) -> bool:
        return all(found.severity != "error" for found in self.diagnostics)

    def note(self, path: str, message: str) -> None:
        self.diagnostics.append(Diagnostic("note", path, message))

    def messages(self) -> list[str]:
        return [f"{self.name}: {found.severity}: {found}" for found in self.diagnostics]

    def report(self) -> bool:
        """Prints the diagnostics to standard error, and tells whether the file is valid."""
        for message in self.messages():
            report(message)
        return self.is_valid
