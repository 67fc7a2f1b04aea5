"""The settings that say which environment to run, and how."""

import functools
import numbers
from collections.abc import Mapping
from contextlib import AbstractContextManager
from types import ModuleType
from typing import Annotated, Any

from pydantic import BeforeValidator

from rollick.envs.cases import Cases
from rollick.errors import UsageError
from rollick.settings import Count, Duration, Field, Part, Settings, untrusted
from rollick.settings.data import is_marker, leaves, pass_again

#: The settings that turn an environment's own spaces into a policy's, and so travel with the policy.
ADAPTING = (
    "crop", "resize", "grayscale", "frame_skip", "frame_stack", "picture_layout", "allowed_actions",
    "atari_preprocessing", "running_statistics", "sets", "max_items", "picks",
)  # fmt: skip


class EnvReference(Part):
    """An environment as its user named it: by text, or as a module, class, factory or instance."""

    def __init__(self, target: Any, /, **options: Any) -> None:
        if isinstance(target, ModuleType):
            target = ":".join(target.__name__.rsplit(".", 1))
        super().__init__(target, **options)

    @property
    def target(self) -> Any:
        """The text or the object that was given."""
        return self._target

    def trust(self) -> AbstractContextManager[None]:
        """The rules for imports that held where this reference was read."""
        return untrusted(self._source)


def as_list(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


def _as_pair(value: Any) -> Any:
    return (value, value) if isinstance(value, numbers.Integral) else value


def _by_cost(value: Any) -> Any:
    return {} if value is None else value if isinstance(value, Mapping) else {"cost": value}


def _as_lists(value: Any) -> Any:
    """NumPy values as plain ones, so that they can be saved."""
    if isinstance(value, dict):
        return {key: _as_lists(item) for key, item in value.items()}
    if isinstance(value, list | tuple | range):
        return [_as_lists(item) for item in value]
    return value.tolist() if hasattr(value, "tolist") else value


Positive = Annotated[Count, Field(ge=1)]


class EnvSettings(Settings):
    """Which environment to run, in how many copies, and what is done to its observations and actions."""

    env: EnvReference | None = Field(
        None, description="An id, `module:id`, `module:factory` or `file.py:Class`; in Python also the object itself."
    )
    env_kwargs: dict[str, Any] = Field({}, description="Arguments for the environment.")
    wrappers: Annotated[tuple[Part, ...], BeforeValidator(as_list)] = Field(
        (), description="Wrappers, innermost first, each as `module:Name` or `{name: module:Name, option: value}`."
    )
    cases: Cases | None = Field(
        None,
        description="The episodes to play: seeds, or options for `reset`, as a list or as in `{day: 0-299}`. "
        "Training draws from them, and an evaluation plays each once.",
    )
    n_envs: Positive = Field(1, description="How many copies of the environment are played together.")
    workers: Count | None = Field(
        None,
        description="How many processes share the copies; 0 plays them in this one. By default, free cores take some "
        "copies of a library's environment, and your own stay here.",
    )
    max_episode_steps: Positive | None = Field(
        None, description="Cut episodes off after this many steps, in place of the limit that an id comes with."
    )
    worker_timeout: Duration = Field(300, description="How long a worker may take over one step; 0 waits for ever.")
    restarts: Count = Field(
        0, description="How often a failed worker is replaced before the run stops. It implies at least one worker."
    )
    info_keys: Annotated[tuple[str, ...], BeforeValidator(as_list)] = Field(
        (), description="Numbers in `info` to average over all steps. Those of an episode's last step are always kept."
    )
    observation_names: list[str] | dict[str, list[str]] | None = Field(
        None, description="A name for each number of the observation, for traces and pictures. For a Dict, by key."
    )
    action_names: list[str] | dict[str, list[str]] | None = Field(
        None, description="A name for each number of the action, or for each choice of a Discrete one."
    )
    cost_limit: Annotated[dict[str, Annotated[float, Field(ge=0)]], BeforeValidator(_by_cost)] = Field(
        {}, description='The most that an episode may total of `info["cost"]`, on average; or a limit for each key.'
    )
    reward_weights: tuple[float, ...] = Field((), description="The weight of each objective of a vector reward.")
    crop: tuple[Count, Count, Count, Count] | None = Field(
        None, description="Keep this part of each picture: `[top, bottom, left, right]`."
    )
    resize: Annotated[tuple[Positive, Positive] | None, BeforeValidator(_as_pair)] = Field(
        None, description="Scale each picture to `[height, width]`, or to a square of one size. Atari: 84."
    )
    grayscale: bool | None = Field(None, description="Turn colour pictures grey. Atari: on.")
    frame_skip: Positive | None = Field(None, description="Repeat each action this many times. Atari: 4.")
    frame_stack: Positive | None = Field(None, description="Show this many of the latest observations. Atari: 4.")
    picture_layout: str | dict[str, str] | None = Field(
        None,
        description="The axes of pictures where the guess is wrong: HW, HWC, CHW, SHW, SHWC, SCHW or flat. "
        "One for all pictures, or one for each key of the observation.",
    )
    allowed_actions: Annotated[list[Any] | None, BeforeValidator(_as_lists)] = Field(
        None, description="Choose only among these actions, which makes any action space discrete."
    )
    max_items: Positive | dict[str, Positive] | None = Field(
        None,
        description="The most items of a Sequence or nodes of a Graph: one number, or one for each key, which may also "
        "be that of a text. The default is 32, or the choices of an action that picks one.",
    )
    picks: bool | str | dict[str, str] | None = Field(
        None,
        description="The set from which a Discrete action picks an item: its key, `{action's key: set's key}`, or "
        "false. By default a short trial finds out.",
    )
    sets: dict[str, str | None] = Field(
        {}, description="Padded tables that are sets, as `{table's key: key of the mask of its real rows, or null}`."
    )
    ignore_mission: bool = Field(False, description="Leave MiniGrid's mission out of the observation.")
    perfect_information: bool | None = Field(
        None, description="Whether a game of turns hides nothing from any player, if the game does not say so itself."
    )
    running_statistics: bool = Field(
        False, description="Let wrappers keep running statistics, which neither evaluation nor a saved policy gets."
    )
    atari_preprocessing: bool = Field(True, description="Give Atari ids their usual preprocessing.")
    atari_life_loss: bool = Field(True, description="In training, treat a lost life in Atari as an ending.")


def env_name(settings: EnvSettings) -> str:
    """The environment's id, or the name of its class or factory. Nothing is imported or made."""
    if settings.env is None:
        return "offline"
    target = settings.env.target
    while isinstance(target, functools.partial):
        target = target.func
    if isinstance(target, str):
        return target.rpartition(":")[2].strip(" >")
    names = (
        getattr(target, "__name__", None),
        getattr(getattr(target, "spec", None), "id", None),
        getattr(target, "name", None),
        type(getattr(target, "unwrapped", target)).__name__,
    )
    return next(name for name in names if isinstance(name, str)).strip("<>")


def env_arguments(settings: EnvSettings) -> dict[str, Any]:
    """The arguments for the environment, once it is certain that it and they are all there."""
    if settings.env is None:
        raise UsageError("No environment is named. Set env, for example to CartPole-v1.")
    arguments = settings.env.options | settings.env_kwargs
    for path, value in [("env", settings.env.target), *leaves(arguments, "env_kwargs")]:
        if is_marker(value):
            raise pass_again(path, value)
    return arguments


def refuse(settings: EnvSettings, names: tuple[str, ...], reason: str) -> None:
    """Raise if one of these settings is in use. `reason` completes "... does not combine with"."""
    if used := in_use(settings, names):
        raise UsageError(f"{used[0]} does not combine with {reason}. Leave it out.")


def in_use(settings: EnvSettings, names: tuple[str, ...]) -> list[str]:
    """Those of these settings that ask for something."""
    neutral = {"frame_skip": 1, "frame_stack": 1}
    return [name for name in names if (value := getattr(settings, name)) and value != neutral.get(name)]
