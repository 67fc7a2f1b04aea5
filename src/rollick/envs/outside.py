"""Worlds whose steps happen in the caller's own loop. Each holds one open episode."""

from collections.abc import Sequence
from typing import Any, NoReturn

from gymnasium import Space
from gymnasium.spaces import Dict, Tuple

from rollick.envs.adapters.masks import MaskPlace
from rollick.envs.adapters.seat_io import SeatRows
from rollick.envs.adapters.seat_spec import describe_seat
from rollick.envs.base import SOLO_SEAT, Worlds
from rollick.envs.picking import may_pick
from rollick.envs.settings import EnvSettings
from rollick.errors import UsageError
from rollick.means import RunningMeans
from rollick.settings import Count, Field, Settings
from rollick.spaces.data import space_from_data, space_to_data
from rollick.spaces.layout import MASK, MASK_KEY


class OutsideSettings(Settings):
    """What an `Agent` was told about its task."""

    observation_space: dict[str, Any] = Field(description="The observations, as plain data.")
    action_space: dict[str, Any] = Field(description="The actions, as plain data.")
    masked: bool = Field(False, description="Whether each question comes with a mask of legal actions.")
    open_episodes: Count = Field(64, gt=0, description="The most episodes that may be open at once.")

    @classmethod
    def of(cls, observation_space: Space[Any], action_space: Space[Any], **options: Any) -> "OutsideSettings":
        for name, space in (("observation_space", observation_space), ("action_space", action_space)):
            if not isinstance(space, Space):
                raise UsageError(f"{name} must be one of Gymnasium's spaces, such as Box or Discrete, not {space!r}.")
            if not _can_be_stored(space):
                raise UsageError(f"An Agent cannot take {space} as its {name}. Describe it with Box, Discrete or Dict.")
        return cls(
            observation_space=space_to_data(observation_space), action_space=space_to_data(action_space), **options
        )


def _can_be_stored(space: Space[Any]) -> bool:
    if isinstance(space, Dict | Tuple):
        return all(map(_can_be_stored, space.values() if isinstance(space, Dict) else space))
    return isinstance(space, type(space_from_data(space_to_data(space))))


class OutsideWorlds(Worlds):
    """The caller fills the arrays through `rows`, and plays no tick but its own."""

    def __init__(self, outside: OutsideSettings, settings: EnvSettings) -> None:
        observations, actions = space_from_data(outside.observation_space), space_from_data(outside.action_space)
        place = MaskPlace("info", MASK_KEY) if outside.masked else None
        if isinstance(observations, Dict) and MASK_KEY in observations.spaces:
            place = MaskPlace("observation", MASK_KEY)
        seat = describe_seat(settings, observations, actions, place)
        if may_pick(seat) and settings.picks is not False and not seat.picks:
            raise UsageError(
                "Say whether an action picks an item of a set by its place: give picks the set's key, or false."
            )
        if outside.masked and not seat.masked:
            raise UsageError(f"A mask needs discrete actions, and {actions} has none. Leave masked out.")
        super().__init__("an outside loop", {SOLO_SEAT: seat}, outside.open_episodes)
        self.rows = [SeatRows(self, world, 0, place) for world in range(self.count)]
        #: The totals of the costs of episodes that have ended.
        self.numbers = RunningMeans()

    def take_numbers(self) -> RunningMeans:
        return self.numbers.take()

    def forget(self, world: int) -> None:
        """Clear an observation that was refused, so that no later frame stack or ending holds it."""
        for key, column in self.observation[0].items():
            column[world] = key == MASK
        self.rows[world].fresh = True

    def reset(self) -> None:
        self._clear()
        self.acting.fill(0)

    def reseed(self, seed: int) -> None:
        """Their randomness is the caller's."""

    def step(self) -> NoReturn:
        raise UsageError("This run learns from an outside loop. Go on with rollick.Agent.resume, and ask and tell.")

    def state_dict(self) -> dict[str, Any]:
        return {}

    def load_state_dict(self, state: dict[str, Any]) -> list[int]:
        return []

    def control(self, name: str, value: Any, worlds: Sequence[int] | None = None) -> NoReturn:
        raise UsageError(f"{name!r} cannot be set: the environment is in your own loop.")

    def render(self, world: int = 0) -> NoReturn:
        raise UsageError("Nothing can be drawn: the environment is in your own loop.")
