"""The ways in which recording or running a program ends early."""


class RecordingRefused(Exception):
    """A tape of this function could be wrong. The message says why."""


class NotFinite(ArithmeticError):
    """A loss or its gradient is NaN or infinite. The optimiser has changed nothing."""

    def __init__(self, message: str = "The loss or its gradient is not finite. No weight was changed.") -> None:
        super().__init__(message)


class Stopped(Exception):
    """Carries `stop_if` out of a function that runs eagerly."""
