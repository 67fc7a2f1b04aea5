"""Recorded episodes: reading them from files and arrays, checking them, writing them, and feeding them to a learner."""

from rollick.experience.datasets.episode import Episode, Labels, Source
from rollick.experience.datasets.feed import Entry, Feed, Selection
from rollick.experience.datasets.minari_writer import MinariWriter
from rollick.experience.datasets.sources import open_sources
from rollick.experience.datasets.window import Window

__all__ = ["Entry", "Episode", "Feed", "Labels", "MinariWriter", "Selection", "Source", "Window", "open_sources"]
