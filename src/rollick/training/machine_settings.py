"""Settings for the machines that a run uses."""

from rollick.settings import Settings


class MachineSettings(Settings):
    """Devices and clusters."""
