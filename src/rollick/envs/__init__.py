"""Environments of every kind, as batches of worlds with seats."""

from rollick.envs.base import Worlds
from rollick.envs.make import make_worlds
from rollick.envs.settings import EnvSettings, env_name

__all__ = ["EnvSettings", "Worlds", "env_name", "make_worlds"]
