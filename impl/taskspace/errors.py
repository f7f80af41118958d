"""The exceptions that the engine raises instead of returning an unreliable number."""


class InputError(ValueError):
    """An argument or a file is invalid. The message names the cause."""


class MissingData(InputError):
    """A data set or a pretrained model is missing. A damaged copy raises a plain `InputError`.

    Each argument names one missing resource and how to obtain it.

    >>> str(MissingData("Download A", "Download B", "Download A"))
    'Download A. Download B'
    """

    @property
    def causes(self) -> list[str]:
        """The distinct arguments, in order."""
        return list(dict.fromkeys(map(str, self.args)))

    def __str__(self) -> str:
        return ". ".join(self.causes)


class RestrictedData(MissingData):
    """The missing data set has no public download, so no command can fetch it."""


class ConvergenceError(RuntimeError):
    """A computation diverged, or did not reach its tolerance."""


def get_first_line(error: BaseException) -> str:
    """Return the first line of a library's error message, to quote it in a one-line error."""
    return str(error).strip().partition("\n")[0]
