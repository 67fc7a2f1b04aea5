"""The factory that makes each copy of an environment. It can be sent to another process."""

import dataclasses
import functools
import inspect
import os
import re
import sys
import traceback
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field
from importlib import import_module
from typing import Any, Literal

import gymnasium
from gymnasium.envs.registration import EnvSpec, load_env_creator

from rollick.envs import rendering
from rollick.envs.construction import atari, catalog, statistics
from rollick.envs.construction.chance import Generators, construct, holds_generator, load
from rollick.envs.construction.copies import Copy, Original, keys_kept, named_by
from rollick.envs.construction.objectives import with_objectives
from rollick.envs.construction.snapshot import own_arguments
from rollick.envs.construction.traits import (
    declared_symmetries,
    hides_nothing,
    is_dict_game,
    is_multi_agent_class,
    is_tuple_game,
)
from rollick.envs.construction.wrappers import FrameSkip, declare_limit, modernise
from rollick.envs.layers import core_of, is_environment, layers
from rollick.envs.settings import EnvSettings, env_arguments, env_name, in_use, refuse
from rollick.errors import EnvError, RollickError, UsageError, missing_extra
from rollick.settings import is_trusted_context
from rollick.settings.data import leaves

Kind = Literal["gymnasium", "vector", "aec", "parallel", "dict", "compiled"]

PICTURE_SETTINGS = ("crop", "resize", "grayscale", "frame_stack")
# A compiled world that is given one of these is played through Python like any other.
_OBJECTIVES = ("cost_limit", "reward_weights")
_NEED_PYTHON = (*_OBJECTIVES, "wrappers", "cases", "frame_skip", "allowed_actions", "picture_layout", *PICTURE_SETTINGS)
_EXTRAS = {"box2d": "Box2D", "mujoco": "MuJoCo"}
_PATH_LIKE = re.compile(r"path|file|dir|folder|config|[/\\:]", re.IGNORECASE)


@dataclass(frozen=True)
class EnvFactory:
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
    first_index: int
    #: Whether copies share the large arrays among their arguments, read-only.
    lean: bool = True
    #: Whether an evaluation may play an instance that the user made, where a copy of it could be had.
    lends: bool = True
    #: What the user should know about the copies made so far.
    notes: set[str] = field(default_factory=set)
    #: What they declare: `perfect_information` and `symmetries`.
    traits: dict[str, Any] = field(default_factory=dict)
    _originals: dict[int, Original] = field(default_factory=dict)

    @classmethod
    def of(
        cls, settings: EnvSettings, *, evaluation: bool, render: bool, state: bool, first_index: int = 0
    ) -> "EnvFactory":
        arguments = env_arguments(settings)
        assert settings.env is not None
        os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")  # its greeting would spoil JSON on the standard output
        if render:
            rendering.prepare_without_screen()
        with settings.env.trust():
            _refuse_untrusted_paths(arguments | {"cases": settings.cases})
            target = settings.env.target
            if isinstance(target, str):
                target = load(catalog.find, target)
            elif hasattr(target, "new_initial_state"):
                target = functools.partial(import_module("rollick.envs.construction.openspiel").wrap, target)
        wrappers = tuple((part.resolve(kind="wrapper"), part.options) for part in settings.wrappers)
        is_atari = settings.atari_preprocessing and atari.is_atari(target, arguments)
        # A trainer's settings extend these, and hold much that a worker process must not have to import.
        kept = {name: getattr(settings, name) for name in EnvSettings.model_fields if name != "env"}
        own = EnvSettings.model_construct(**kept)
        own = atari.with_usual_settings(own, arguments) if is_atari else own
        return cls(
            env_name(settings), target, arguments, wrappers, own, is_atari, evaluation, render, state, first_index
        )

    def make(self, index: int, count: int = 1, seed: int = 0, lend: bool | None = None) -> Copy:
        """Copy number `index`, with its wrappers. `count` and `seed` are for a vector environment.

        Unless `lend` says otherwise, evaluation begins with a stand-in for the user's instance: see `renew`.
        """
        lend = not self.evaluation if lend is None else lend
        try:
            maker = load(_creator, self.target) if isinstance(self.target, EnvSpec) else self.target
            made, drew = construct(lambda: self._make_wrapped(maker, index, count, seed, lend))
        except RollickError:
            raise
        except Exception as error:
            if self.lean and isinstance(error, ValueError) and "read-only" in str(error):
                return dataclasses.replace(self, lean=False).make(index, count, seed, lend)
            raise self._explain(error, index) from error
        given = (self.arguments, self.wrappers, getattr(maker, "args", ()), getattr(maker, "keywords", {}))
        self.traits.update(perfect_information=hides_nothing(made.env), symmetries=declared_symmetries(made.env))
        made.generators = Generators(made.env, by_chance=drew or holds_generator(given))
        return made

    def renew(self, made: Copy, index: int, count: int = 1, seed: int = 0) -> Copy:
        """A new copy in place of a used one. An instance plays only the first evaluation, as it cannot be rewound."""
        made.close()
        fresh = self.make(index, count, seed, lend=self.lends and not (self.evaluation and made.renewals))
        fresh.renewals = made.renewals + 1
        return fresh

    def seed_number(self, index: int) -> int:
        """What stands for a copy in its seeds. One seed means the same evaluation, however the copies are numbered."""
        return index - self.first_index if self.evaluation else index

    @property
    def _is_instance(self) -> bool:
        if isinstance(self.target, EnvSpec) or inspect.isclass(self.target):
            return False
        return hasattr(self.target, "step") or not callable(self.target)

    @property
    def _limit_in_frames(self) -> int:
        return (self.settings.max_episode_steps or 0) * (1 if self.atari else self.settings.frame_skip or 1)

    def _own(self, arguments: Mapping[Any, Any]) -> dict[Any, Any]:
        return own_arguments(arguments, self.lean)

    def _make_wrapped(self, maker: Any, index: int, count: int, seed: int, lend: bool) -> Copy:
        named = named_by(maker)
        existing = {id(core_of(each)) for each in named if is_environment(each)}
        with keys_kept(named):
            env = self._make_bare(maker, index, count, seed)
        if kind_of(env, self.name) != "compiled" and (
            self._is_instance or id(core_of(env)) in existing or Copy.is_in_use(env)
        ):
            made = self._originals.setdefault(id(core_of(env)), Original(self.name)).copy(env, lend)
        else:
            made = Copy(env)
        with ExitStack() as on_failure:
            on_failure.callback(made.close)
            made.env = self._wrap(made.env)
            on_failure.pop_all()
        return made

    def _make_bare(self, maker: Any, index: int, count: int, seed: int) -> Any:
        if isinstance(self.target, EnvSpec):
            arguments = self._arguments_for(maker, index, given=self.target.kwargs)
            return self._make_registered(self.target, self._own(arguments))
        if not self._is_instance:
            arguments = self._arguments_for(maker, index, count, seed)
            if not isinstance(maker, functools.partial):
                return maker(**self._own(arguments))
            positional = self._own(dict(enumerate(maker.args))).values()
            return maker.func(*positional, **self._own(maker.keywords | arguments))
        if kind_of(self.target, self.name) == "compiled":
            return self.target.with_parameters(**self.arguments)
        if self.arguments:
            raise UsageError(f"env_kwargs cannot reach {self.name}, which is made already. Pass its class instead.")
        return self.target

    def _make_registered(self, spec: EnvSpec, arguments: dict[str, Any]) -> Any:
        limit = arguments.pop("max_episode_steps", spec.max_episode_steps)
        limit = None if limit == -1 else limit
        if self.settings.max_episode_steps:
            limit = self._limit_in_frames if spec.additional_wrappers else None
        plain = dataclasses.replace(spec, max_episode_steps=limit, order_enforce=False, disable_env_checker=True)
        atari.silence_emulator()
        if not self.atari:
            return gymnasium.make(plain, **arguments)
        sticky = (spec.kwargs | arguments).get("repeat_action_probability", 0.25)
        emulator = gymnasium.make(plain, **(arguments | atari.AtariGame.EMULATOR))
        return atari.AtariGame(emulator, self.settings, sticky, self.settings.atari_life_loss and not self.evaluation)

    def _arguments_for(
        self, maker: Any, index: int, count: int = 1, seed: int = 0, given: Mapping[str, Any] = {}
    ) -> dict[str, Any]:
        """The user's arguments, and those that the maker asks for by the names of its parameters."""
        try:
            parameters: Mapping[str, inspect.Parameter] = inspect.signature(maker).parameters
        except (TypeError, ValueError):
            parameters = {}
        if is_multi_agent_class(maker) and list(parameters) in (["config"], ["env_config"]):
            # RLlib hands over all its arguments as one dictionary.
            (name,) = parameters
            return self.arguments if name in self.arguments else {name: self.arguments}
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
            if any(isinstance(case, dict) for case in self.settings.cases or ()):
                raise UsageError(f"{self.name} is compiled, and its reset takes no options. Give seeds as cases.")
            from rollick.envs.compiled import as_python

            env = as_python(
                dataclasses.replace(env, max_episode_steps=None) if self.settings.max_episode_steps else env
            )
        if self.render and getattr(bare := getattr(env, "unwrapped", env), "render_mode", None) is None:
            bare.render_mode = rendering.choose_mode(bare)
        if kind_of(env, self.name) == "gymnasium":
            env = modernise(env)
            if self.wrappers and self.settings.max_episode_steps:
                env = declare_limit(env, self._limit_in_frames)
        for wrapper, options in self.wrappers:
            env = wrapper(env, **self._own(options))
        if not self.settings.running_statistics:
            self.notes.update(statistics.freeze(env, self.name))
        kind = kind_of(env, self.name)
        if kind == "dict" or (kind == "gymnasium" and not self.settings.reward_weights and is_tuple_game(env)):
            from rollick.envs.construction.multi_agent import DictGame, TupleGame

            env = DictGame(env) if kind == "dict" else TupleGame(env)
        if in_use(self.settings, _OBJECTIVES):
            env = self._with_objectives(env)
        if self.atari:
            if any(isinstance(layer, gymnasium.wrappers.AtariPreprocessing) for layer in layers(env)):
                raise UsageError(f"{self.name} is preprocessed already. Set atari_preprocessing=false to use your own.")
        elif kind_of(env, self.name) != "gymnasium":
            refuse(self.settings, ("frame_skip",), f"{self.name}, which is not a single Gymnasium environment")
        elif (self.settings.frame_skip or 1) > 1:
            env = FrameSkip(env, self.settings.frame_skip or 1)
        return env

    def _with_objectives(self, env: Any) -> Any:
        kind, objectives = kind_of(env, self.name), (self.settings.cost_limit, self.settings.reward_weights)
        if kind == "parallel":
            from rollick.envs.construction.multi_agent import GameObjectives

            return GameObjectives(env, *objectives)
        if kind != "gymnasium" or self.atari:
            what = f"{self.name}: it needs a single Gymnasium environment or a simultaneous game, and no Atari"
            refuse(self.settings, _OBJECTIVES, what)
        return with_objectives(env, *objectives)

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
        if self.render and re.search("render|rgb_array", "".join(traceback.format_exception(error, limit=-1))):
            return UsageError(f"{self.name} cannot be drawn: it refuses render_mode='rgb_array'. {text}".strip())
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
    if is_dict_game(env):
        return "dict"
    if hasattr(type(env), "step_wait"):
        raise UsageError(
            f"{name} is a VecEnv of Stable-Baselines3, which Rollick does not take. Pass the id, class or function "
            "that makes one copy, and set n_envs. VecNormalize is not needed, and frame_stack replaces VecFrameStack."
        )
    for needed in ("reset", "step", "observation_space", "action_space"):
        if getattr(env, needed, None) is None:
            raise UsageError(f"{name} gave a {type(env).__name__}, which is not an environment: it has no {needed}.")
    return "gymnasium"


def _creator(spec: EnvSpec) -> Any:
    return load_env_creator(spec.entry_point) if isinstance(spec.entry_point, str) else spec.entry_point


def _refuse_untrusted_paths(arguments: dict[str, Any]) -> None:
    if is_trusted_context():
        return
    for path, value in leaves(arguments):
        if isinstance(value, str) and _PATH_LIKE.search(f"{path} {value}"):
            raise UsageError(
                f"env_kwargs.{path} may name a file or code, and comes from a run that is not marked as yours. "
                "If you trust it, pass --trust (in Python, trust=True)."
            )
