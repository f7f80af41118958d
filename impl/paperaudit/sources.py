"""Inspect the code of a check: its source text, and the kinds of arithmetic that it uses."""

import inspect
import sys
import textwrap
from collections.abc import Iterator
from pathlib import Path
from types import CodeType
from typing import Any

from paperaudit.records import Arithmetic

_ARITHMETIC_BY_PACKAGE: dict[str, Arithmetic] = {"fractions": "exact", "mpmath": "high-precision"}


def get_source_text(test_function: Any) -> str:
    """Return the dedented source of `test_function`, or "" if it is unavailable."""
    try:
        return textwrap.dedent(inspect.getsource(_unwrap_function(test_function)))
    except (OSError, TypeError):
        return ""


def detect_arithmetic(test_function: Any, tests_directory: Path) -> list[Arithmetic]:
    """Return the kinds of arithmetic whose package `test_function` refers to.

    References are followed through the functions and classes defined under `tests_directory`.
    """
    packages, visited, stack = set(), set(), [test_function]
    while stack:
        function = _unwrap_function(stack.pop())
        if function in visited or not inspect.isfunction(function):
            continue
        visited.add(function)
        for referent in _list_referents(function, tests_directory):
            module = _get_module(referent)
            packages.add(getattr(module, "__name__", "").partition(".")[0])
            if _is_in_directory(module, tests_directory) and callable(referent):
                members = vars(referent).values() if inspect.isclass(referent) else [referent]
                stack += filter(callable, members)
    return [kind for package, kind in _ARITHMETIC_BY_PACKAGE.items() if package in packages]


def _list_referents(function: Any, tests_directory: Path) -> list[Any]:
    """Look up each name of `function` in its globals, and in the test modules among those."""
    names = set(_iterate_names(function.__code__))
    global_values = [function.__globals__.get(name) for name in names]
    test_modules = [
        value
        for value in global_values
        if inspect.ismodule(value) and _is_in_directory(value, tests_directory)
    ]
    return [*global_values, *(vars(module).get(name) for module in test_modules for name in names)]


def _unwrap_function(function: Any) -> Any:
    """Return `function` without its Hypothesis wrapper and other decorators."""
    handle = getattr(function, "hypothesis", None)
    return inspect.unwrap(getattr(handle, "inner_test", function))


def _iterate_names(code: CodeType) -> Iterator[str]:
    """Yield the global and attribute names of `code` and of its nested functions."""
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _iterate_names(constant)


def _get_module(value: Any) -> Any:
    return value if inspect.ismodule(value) else sys.modules.get(getattr(value, "__module__", ""))


def _is_in_directory(module: Any, directory: Path) -> bool:
    return Path(getattr(module, "__file__", None) or "/").is_relative_to(directory)
