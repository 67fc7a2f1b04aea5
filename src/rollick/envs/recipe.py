"""How to make each copy of an environment. A recipe can be sent to another process."""

import copy
import dataclasses
import inspect
import os
import re
import sys
import weakref
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

import gymnasium
from gymnasium.envs.registration import EnvSpec, load_env_creator

from rollick.envs import atari, catalog, rendering
from rollick.envs.layers import layers
from rollick.envs.settings import EnvSettings, env_arguments, env_name, in_use, refuse
from rollick.envs.wrappers import FrameSkip, modernise
from rollick.errors import EnvError, RollickError, UsageError, missing_extra
from rollick.settings import is_trusted_context
from rollick.settings.data import leaves

Kind = Literal["gymnasium", "vector", "aec", "parallel", "compiled"]

PICTURE_SETTINGS = ("crop", "resize", "grayscale", "frame_stack")
# A compiled world that is given one of these is played through Python like any other.
_NEED_PYTHON = ("wrappers", "frame_skip", "allowed_actions", "picture_layout", *PICTURE_SETTINGS)
_EXTRAS = {"box2d": "Box2D", "mujoco": "MuJoCo"}
_PATH_LIKE = re.compile(r"path|file|dir|folder|config|[/\\:]", re.IGNORECASE)


class Copy:
    """One environment. An instance that the user passed is lent to one copy at a time, and is not closed."""

    _holders: ClassVar["weakref.WeakValueDictionary[int, Copy]"] = weakref.WeakValueDictionary()

    def __init__(self, env: Any, name: str, lent: bool) -> None:
        if id(env) in self._holders:
            env, lent = _duplicate(env, name), False
        self.env, self._bare, self._lent = env, env, lent
        if kind_of(env, name) != "compiled":
            self._holders[id(env)] = self

    def close(self) -> None:
        if self._holders.get(id(self._bare)) is self:
            del self._holders[id(self._bare)]
            if not self._lent:
                self.env.close()


@dataclass(frozen=True)
class Recipe:
    """An environment with every name resolved, so that making it imports nothing that was not trusted."""

    name: str
    target: Any  # a Gymnasium spec, a class, a factory or an instance
    arguments: dict[str, Any]
    wrappers: tuple[tuple[Callable[..., Any], dict[str, Any]], ...]
    settings: EnvSettings
    atari: bool
    evaluation: bool
    render: bool
    state: bool

    @classmethod
    def of(cls, settings: EnvSettings, *, evaluation: bool, render: bool, state: bool) -> "Recipe":
        arguments = env_arguments(settings)
        assert settings.env is not None
        os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")  # its greeting would spoil JSON on the standard output
        if render:
            rendering.prepare_without_screen()
        with settings.env.trust():
            _refuse_untrusted_paths(arguments)
            target = settings.env.target
            if isinstance(target, str):
                target = catalog.find(target)
        wrappers = tuple((part.resolve(kind="wrapper"), part.options) for part in settings.wrappers)
        is_atari = settings.atari_preprocessing and atari.is_atari(target, arguments)
        # A trainer's settings extend these, and hold much that a worker process must not have to import.
        kept = {name: getattr(settings, name) for name in EnvSettings.model_fields if name != "env"}
        own = EnvSettings.model_construct(**kept)
        own = atari.with_usual_settings(own, arguments) if is_atari else own
        return cls(env_name(settings), target, arguments, wrappers, own, is_atari, evaluation, render, state)

    def make(self, index: int, count: int = 1, seed: int = 0) -> Copy:
        """Copy number `index`, with its wrappers. `count` and `seed` are for a vector environment."""
        try:
            made = Copy(self._make_bare(index, count, seed), self.name, lent=self._is_instance)
            with ExitStack() as on_failure:
                on_failure.callback(made.close)
                made.env = self._wrap(made.env)
                on_failure.pop_all()
        except RollickError:
            raise
        except Exception as error:
            raise self._explain(error, index) from error
        return made

    @property
    def _is_instance(self) -> bool:
        if isinstance(self.target, EnvSpec) or inspect.isclass(self.target):
            return False
        return hasattr(self.target, "step") or not callable(self.target)

    def _make_bare(self, index: int, count: int, seed: int) -> Any:
        if isinstance(self.target, EnvSpec):
            return self._make_registered(self.target, index)
        if not self._is_instance:
            return self.target(**self._arguments_for(self.target, index, count, seed))
        if kind_of(self.target, self.name) == "compiled":
            return self.target.with_parameters(**self.arguments)
        if self.arguments:
            raise UsageError(f"env_kwargs cannot reach {self.name}, which is made already. Pass its class instead.")
        return self.target

    def _make_registered(self, spec: EnvSpec, index: int) -> Any:
        creator = load_env_creator(spec.entry_point) if isinstance(spec.entry_point, str) else spec.entry_point
        arguments = self._arguments_for(creator, index, given=spec.kwargs)
        limit = arguments.pop("max_episode_steps", spec.max_episode_steps)
        limit = None if self.settings.max_episode_steps or limit == -1 else limit
        lean = dataclasses.replace(spec, max_episode_steps=limit, order_enforce=False, disable_env_checker=True)
        atari.silence_emulator()
        if not self.atari:
            return gymnasium.make(lean, **arguments)
        sticky = (spec.kwargs | arguments).get("repeat_action_probability", 0.25)
        emulator = gymnasium.make(lean, **(arguments | atari.AtariGame.EMULATOR))
        return atari.AtariGame(emulator, self.settings, sticky, self.settings.atari_life_loss and not self.evaluation)

    def _arguments_for(
        self, maker: Any, index: int, count: int = 1, seed: int = 0, given: Mapping[str, Any] = {}
    ) -> dict[str, Any]:
        """The user's arguments, and those that the maker asks for by the names of its parameters."""
        try:
            parameters: Mapping[str, inspect.Parameter] = inspect.signature(maker).parameters
        except (TypeError, ValueError):
            parameters = {}
        given = {**given, **getattr(maker, "keywords", {})}
        asked: dict[str, Any] = {}
        for name, parameter in parameters.items():
            if name == "env_index" or (name in ("index", "rank") and parameter.default is parameter.empty):
                asked[name] = index
            elif name == "num_envs":
                asked[name] = count
        home = getattr(getattr(maker, "func", maker), "__module__", None) or ""
        if home.startswith("envpool"):
            asked |= {"num_envs": count, "seed": seed}
        if home.startswith("ale_py") and "reward_clipping" in parameters:
            asked["reward_clipping"] = False
        asked = {name: value for name, value in asked.items() if name not in given}
        takes_any = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values())
        if self.render and ("render_mode" in parameters or takes_any) and not home.startswith("rollick."):
            return asked | self.arguments | {"render_mode": rendering.choose_mode(maker)}
        return asked | self.arguments

    def _wrap(self, env: Any) -> Any:
        if kind_of(env, self.name) == "compiled":
            if not in_use(self.settings, _NEED_PYTHON):
                return env
            from rollick.envs.compiled import as_python

            env = as_python(
                dataclasses.replace(env, max_episode_steps=None) if self.settings.max_episode_steps else env
            )
        if self.render and getattr(bare := getattr(env, "unwrapped", env), "render_mode", None) is None:
            bare.render_mode = rendering.choose_mode(bare)
        if kind_of(env, self.name) == "gymnasium":
            env = modernise(env)
        for wrapper, options in self.wrappers:
            env = wrapper(env, **options)
        if self.atari:
            if any(isinstance(layer, gymnasium.wrappers.AtariPreprocessing) for layer in layers(env)):
                raise UsageError(f"{self.name} is preprocessed already. Set atari_preprocessing=false to use your own.")
        elif kind_of(env, self.name) != "gymnasium":
            refuse(self.settings, ("frame_skip",), f"{self.name}, which is not a single Gymnasium environment")
        elif (self.settings.frame_skip or 1) > 1:
            env = FrameSkip(env, self.settings.frame_skip or 1)
        return env

    def _explain(self, error: Exception, index: int) -> RollickError:
        text = " ".join(str(error).split(" was raised from the environment creator")[0].split())
        if isinstance(error, ImportError | gymnasium.error.DependencyNotInstalled):
            for extra, package in _EXTRAS.items():
                if f".{extra}" in str(getattr(self.target, "entry_point", "")):
                    return missing_extra(self.name, package, extra)
        if isinstance(error, ImportError) or isinstance(error.__cause__, ImportError):
            return UsageError(f"{self.name} needs a package that is not installed: {text}")
        if isinstance(error, TypeError) and re.search("unexpected keyword|required (positional|keyword)", text):
            return UsageError(f"Cannot make {self.name}: {text}. Check env_kwargs and the options of wrappers.")
        return EnvError(f"Making {self.name} (copy {index}) raised {type(error).__name__}: {text}")


def kind_of(env: Any, name: str) -> Kind:
    # A package that nobody has imported has no instances, and these two are slow to import.
    zoo, definitions = sys.modules.get("pettingzoo"), sys.modules.get("rollick.envs.compiled.env")
    if definitions and isinstance(env, definitions.CompiledEnv):
        return "compiled"
    if isinstance(env, gymnasium.vector.VectorEnv):
        return "vector"
    if zoo and isinstance(env, zoo.AECEnv | zoo.ParallelEnv):
        return "aec" if isinstance(env, zoo.AECEnv) else "parallel"
    for needed in ("reset", "step", "observation_space", "action_space"):
        if getattr(env, needed, None) is None:
            raise UsageError(f"{name} gave a {type(env).__name__}, which is not an environment: it has no {needed}.")
    return "gymnasium"


def _duplicate(env: Any, name: str) -> Any:
    try:
        return copy.deepcopy(env)
    except Exception as error:
        raise UsageError(
            f"More than one copy of {name} is needed, but the instance cannot be copied ({error}). "
            "Pass its class, or a function that makes a new one each time."
        ) from error


def _refuse_untrusted_paths(arguments: dict[str, Any]) -> None:
    if is_trusted_context():
        return
    for path, value in leaves(arguments):
        if isinstance(value, str) and _PATH_LIKE.search(f"{path} {value}"):
            raise UsageError(
                f"env_kwargs.{path} may name a file or code, and comes from a run that is not marked as yours. "
                "If you trust it, pass --trust (in Python, trust=True)."
            )
