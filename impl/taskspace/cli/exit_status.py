"""Print errors and set the exit status: 1 for a failed check or computation, 2 for bad input."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NoReturn

import typer

from paperaudit.errors import AuditError
from taskspace.errors import ConvergenceError, InputError


def print_errors(messages: Sequence[object]) -> None:
    """Print a line on standard error for each of `messages`."""
    for message in messages:
        typer.echo(f"error: {message}", err=True)


def exit_with_failures(failures: Sequence[str]) -> NoReturn:
    """Print `failures`, and exit with status 1 if there are any, or else with 0."""
    print_errors(failures)
    raise typer.Exit(1 if failures else 0)


@contextmanager
def exit_on_error() -> Iterator[None]:
    """Convert an expected exception in the block to a one-line message and an exit status."""
    try:
        yield
    except (AuditError, InputError, ConvergenceError, OSError) as error:
        print_errors([error])
        is_failed_computation = isinstance(error, ConvergenceError | ChildProcessError)
        raise typer.Exit(1 if is_failed_computation else 2) from error
