"""The errors whose messages are meant for users."""


class InputError(ValueError):
    """A declaration, task, setting or file cannot be used. The message names the cause."""


class BackendError(RuntimeError):
    """A kernel backend cannot run here: no compiler, no GPU, or a build that failed."""
