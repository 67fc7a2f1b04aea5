"""Settings for learning from recorded episodes."""

from rollick.settings import Settings


class OfflineSettings(Settings):
    """Where recorded episodes come from."""
