"""Recorded episodes: reading them from files and arrays, checking them, writing them, and feeding them to a learner."""

from rollick.datasets.buffer import DatasetBuffer
from rollick.datasets.episode import Dataset, Episode, Labels
from rollick.datasets.loader import DatasetLoader, Entry, Selection
from rollick.datasets.minari_writer import MinariWriter
from rollick.datasets.sources import open_sources

__all__ = [
    "Dataset",
    "DatasetBuffer",
    "DatasetLoader",
    "Entry",
    "Episode",
    "Labels",
    "MinariWriter",
    "Selection",
    "open_sources",
]
