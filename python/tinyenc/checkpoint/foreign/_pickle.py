"""Reads a pickle as data. It imports nothing and calls nothing that the pickle names."""

from __future__ import annotations

import pickletools
from collections.abc import Callable, Iterable
from typing import IO, Any, NamedTuple

from tinyenc.checkpoint._errors import CheckpointError

MAX_INSTRUCTIONS = 1 << 22

_CONSTANTS = {"NEWTRUE": True, "NEWFALSE": False}


class Name(NamedTuple):
    """A class or a function, such as "collections.OrderedDict"."""

    text: str


class Reference(NamedTuple):
    """Something that the file keeps outside the pickle, as PyTorch does a tensor's values."""

    identifier: Any


class Reader:
    """`call(name, arguments)` says what stands for the result of a call.

    Where it gives None, that is an empty dict. An object's attributes are dropped, but one that
    derives from dict gets its items.
    """

    def __init__(self, call: Callable[[str, tuple[Any, ...]], Any]) -> None:
        self.names: dict[str, None] = {}
        """All that the pickles named, in order."""
        self._call = call

    def read(self, stream: IO[bytes]) -> Any:
        """The next pickle of a stream that is in memory, where a false length allocates nothing."""
        stack: list[Any] = []
        marks: list[int] = []
        memo: dict[Any, Any] = {}
        for count, (opcode, argument, _) in enumerate(pickletools.genops(stream)):
            if count > MAX_INSTRUCTIONS:
                raise CheckpointError(f"the pickle has more than {MAX_INSTRUCTIONS:,} instructions")
            name, before = opcode.name, opcode.stack_before
            if name == "MARK":
                marks.append(len(stack))
            elif name.endswith("PUT") or name == "MEMOIZE":
                memo[len(memo) if argument is None else argument] = stack[-1]
            elif name.endswith("GET"):
                stack.append(memo[argument])
            elif name != "STOP":
                start = len(stack) - len(before)
                if pickletools.markobject in before:
                    start = marks.pop() - before.index(pickletools.markobject)
                if not 0 <= start <= len(stack):
                    raise ValueError(f"{name} lacks its operands")
                stack[start:] = [self._result(name, argument, stack[start:])][
                    : len(opcode.stack_after)
                ]
        return stack[-1]

    def _result(self, instruction: str, argument: Any, operands: list[Any]) -> Any:
        match instruction, operands:
            case "EMPTY_TUPLE" | "TUPLE" | "TUPLE1" | "TUPLE2" | "TUPLE3", _:
                return tuple(operands)
            case "EMPTY_LIST" | "LIST", _:
                return operands
            case "EMPTY_DICT" | "DICT", _:
                return dict(_named_items(operands))
            case "SETITEM" | "SETITEMS", [dict(target), *items]:
                target.update(_named_items(items))
            case "APPEND" | "APPENDS", [list(sequence), *items]:
                sequence.extend(items)
            case "GLOBAL", _:
                return self._name(argument[:200].replace(" ", "."))
            case "STACK_GLOBAL", [str(module), str(name)]:
                return self._name(f"{module:.100}.{name:.100}")
            case "BINPERSID", [identifier]:
                return Reference(identifier)
            case "REDUCE" | "NEWOBJ" | "NEWOBJ_EX", [Name(text), tuple(arguments), *_]:
                result = self._call(text, arguments)
                return {} if result is None else result
            case _, []:
                return _CONSTANTS.get(instruction, argument)
        return operands[0]

    def _name(self, text: str) -> Name:
        self.names[text] = None
        return Name(text)


def _named_items(flat: list[Any]) -> Iterable[tuple[str | int, Any]]:
    """Other keys name no tensor, and hashing a deep tuple would overflow the stack."""
    pairs = zip(flat[::2], flat[1::2], strict=True)
    return ((key, value) for key, value in pairs if _is_short(key))


def _is_short(key: Any) -> bool:
    return (
        len(key) <= 1000
        if isinstance(key, str)
        else isinstance(key, int) and -(2**63) < key < 2**63
    )
