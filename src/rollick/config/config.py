"""A run's whole configuration, from flat settings as people write them."""

import contextlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

from rollick import presets
from rollick.algorithms import Algorithm, algorithm_class, algorithm_name
from rollick.auto import probe, unplayed
from rollick.config.fitting import ADAPTIVE, AUTO, allowed_algorithms, choice_for, late_changes
from rollick.config.mistakes import all_mistakes
from rollick.config.players import SeatSettings
from rollick.config.run import PolicyDefaults, RunSettings
from rollick.envs import EnvSettings, env_name
from rollick.envs.outside import OutsideWorlds
from rollick.errors import UsageError
from rollick.loading.transfer import load_source
from rollick.policies import ActorCriticSettings
from rollick.runs.outputs import protect_settings
from rollick.settings import Field, Part, Settings, is_trusted_context, merge, parse_count, unknown_setting, untrusted
from rollick.settings.imports import untrusted_source
from rollick.settings.messages import SettingError

DEFAULT_STEPS = 1_000_000
# These describe how a model starts or explores, so a run that takes over its weights keeps its own.
_NOT_INHERITED = ("encoder_weights", "freeze_encoder", "init", "central_critic", "noise_correlation")


class PlayerSettings(PolicyDefaults, SeatSettings):
    algo: Part | None = Field(None, description="Its algorithm, if not the run's.")


@dataclass(frozen=True)
class PlayerConfig:
    """One policy's settings. It inherits the run's, and those of the run's algorithm if it uses the same."""

    settings: PlayerSettings
    algorithm: Algorithm


@dataclass(frozen=True)
class Config:
    run: RunSettings
    algorithm: Algorithm
    players: dict[str, PlayerConfig]
    #: The budget where none is given.
    default_steps: int = DEFAULT_STEPS
    preset: bool = False
    #: The run that this was read from, if it is not trusted. Whatever makes things from it does so inside `guard`.
    untrusted_source: str | None = None
    #: The untrusted run that this goes on with, even if the user has repeated all that its settings name.
    stored_by: str | None = None
    #: Whether other runs that it names, as a start or as players, may import code.
    trust: bool = False
    #: Whether the settings that are not given follow from the task, and why they are what they are.
    adapts: bool = False
    reasons: tuple[str, ...] = ()
    #: If they were chosen without a budget: the changes that a first one in steps calls for.
    refit: Callable[[int], dict[str, Any]] | None = None

    @property
    def every_player(self) -> list[PlayerConfig]:
        return list(self.players.values()) or [self.default_player]

    @property
    def learners(self) -> list[PlayerConfig]:
        return [player for player in self.every_player if player.settings.learns]

    @property
    def inherits_weights(self) -> bool:
        return any(player.settings.init_from for player in self.every_player)

    @property
    def offline(self) -> bool:
        """Whether it learns from recorded episodes, and plays none."""
        return any(player.algorithm.offline for player in self.learners)

    @cached_property
    def default_player(self) -> PlayerConfig:
        """The settings of a policy that the config does not name."""
        inherited = {name: getattr(self.run, name) for name in PolicyDefaults.model_fields}
        return PlayerConfig(PlayerSettings(**inherited), self.algorithm)

    def fitted_to(self, steps: int) -> "Config":
        """This config under its first budget."""
        changes = {} if self.refit is None else self.refit(steps)

        def fitted(algorithm: Algorithm) -> Algorithm:
            alike = type(algorithm) is type(self.algorithm)
            return algorithm.model_copy(update=changes) if changes and alike else algorithm

        players = {name: replace(each, algorithm=fitted(each.algorithm)) for name, each in self.players.items()}
        return replace(self, algorithm=fitted(self.algorithm), players=players, refit=None)

    def guard(self) -> contextlib.AbstractContextManager[None]:
        return untrusted(self.untrusted_source)

    def to_data(self) -> dict[str, Any]:
        """Every setting, in a form that `make_config` takes."""
        run, algorithm, default = self.run.to_data(), self.algorithm.to_data(), self.default_player.settings.to_data()
        policies = {}
        for name, player in self.players.items():
            inherited = default | (algorithm if type(player.algorithm) is type(self.algorithm) else {})
            own = player.settings.to_data() | player.algorithm.to_data()
            policies[name] = {
                key: value for key, value in own.items() if key not in inherited or inherited[key] != value
            }
        first = {key: run.pop(key) for key in ("env", "algo", "seed", "steps")}
        return first | algorithm | run | {"policies": policies}


def make_config(given: Mapping[str, Any], *, trust: bool = False, fresh: bool = True) -> Config:
    """Settings over a preset, or else over those that are chosen for `task`, over the defaults.

    A run that is not `fresh` has all its settings already. `with_task` finds out the task.
    """
    try:
        return _make_config(given, trust, fresh)
    except SettingError as error:
        raise all_mistakes(error, given, lambda rest: _make_config(rest, trust, fresh)) from None


def _make_config(given: Mapping[str, Any], trust: bool, fresh: bool) -> Config:
    given = with_algorithm_spelled_out(given)
    switches = _Switches(**{name: given.pop(name, True) for name in _Switches.model_fields})
    named = given.get("algo", AUTO) != AUTO
    if not named:
        allowed = allowed_algorithms(given, _source_algorithm(given, trust) if fresh else None)
        given["algo"] = allowed[0]
    settings_class = algorithm_class(Part.of(given["algo"], "algo"))
    _refuse_unknown(given, RunSettings, settings_class)
    preset = _preset_for(given, settings_class) if named and switches.preset and fresh else {}
    default_steps = parse_count(preset.pop("steps", DEFAULT_STEPS))
    if given.get("self_play") is True and "self_play" in preset:
        del given["self_play"]
    run, built_in = _run_settings(merge(preset, given)), algorithm_name(settings_class)
    online = (run.env or run.outside) is not None and not settings_class.offline
    adapts = fresh and switches.adapt and online and not preset and built_in in ADAPTIVE
    choice = choice_for(run, [str(built_in)] if named else allowed, given, named) if adapts else None
    if choice is not None:
        given = {**given, "algo": choice.algo}
        settings_class, run = algorithm_class(Part(choice.algo)), _run_settings(choice.settings | given)
    beneath = preset if choice is None else choice.settings

    # A manager's decisions last for different numbers of steps.
    implied = {"discount_by": "tick"} if run.hierarchy else {}

    def algorithm(cls: type[Algorithm], model: dict[str, Any], own: dict[str, Any]) -> Algorithm:
        layered = (beneath | implied | model | given if cls is settings_class else implied | model) | own
        return cls(**{key: value for key, value in layered.items() if key in cls.model_fields})

    # Named policies each look for their own model in the run that they start from.
    default = algorithm(settings_class, _model_of(run, None, trust) if fresh and not run.policies else {}, {})
    config = Config(run, default, {}, default_steps, bool(preset), untrusted_source(), trust=trust)
    config = replace(config, adapts=adapts, reasons=() if choice is None else tuple(choice.reasons))
    if choice is not None and run.task is not None and run.steps is None and run.episodes is None:
        own = {key: value for entry in run.policies.values() for key, value in entry.items()}
        config = replace(config, refit=partial(late_changes, run.task, choice.algo, own | given))
    for name, entry in run.policies.items():
        try:
            entry = with_algorithm_spelled_out(entry)
            cls = algorithm_class(Part.of(entry["algo"], "algo")) if entry.get("algo") else settings_class
            _refuse_unknown(entry, PlayerSettings, cls)
            inherited = dict(config.default_player.settings)
            settings = PlayerSettings(**inherited | {key: entry[key] for key in entry if key in inherited})
            model = _model_of(settings, name, trust) if fresh and settings.scripted is None else {}
            config.players[name] = PlayerConfig(settings, algorithm(cls, model, entry))
        except SettingError as error:
            raise error.under(f"policies.{name}") from None
    protect_settings(config.to_data())
    return config


def with_task(
    given: Mapping[str, Any], *, trust: bool = False, announce: Callable[[str], None] | None = None
) -> dict[str, Any]:
    """The given settings with the `task` that a probe finds, if any depend on it. Bad ones are refused first."""
    config = make_config(given, trust=trust)
    if "task" in given or not config.adapts:
        return dict(given)
    run = config.run
    if run.outside is not None:
        return {**given, "task": unplayed(OutsideWorlds(run.outside, run)).to_data()}
    with config.guard():
        task = probe(run, run.steps, run.time, timed=run.steps is None and run.episodes is None, announce=announce)
    return {**given, "task": task.to_data()}


def _run_settings(settings: Mapping[str, Any]) -> RunSettings:
    return RunSettings(**{key: value for key, value in settings.items() if key in RunSettings.model_fields})


def _source_algorithm(given: Mapping[str, Any], trust: bool) -> type | None:
    """The algorithm of the weights that the run takes over."""
    start = PolicyDefaults(**{key: value for key, value in given.items() if key in PolicyDefaults.model_fields})
    if not start.init_from or start.init_only == "encoder" or given.get("policies"):
        return None
    return type(_source_settings(start, None, trust))


def _preset_for(given: Mapping[str, Any], settings_class: type[Algorithm]) -> dict[str, Any]:
    name = algorithm_name(settings_class)
    if name is None or given.get("env") is None:
        return {}
    preset = presets.find(env_name(EnvSettings(env=given["env"])), name)
    policies = given.get("policies")
    # Whoever names the opponents does not want the preset's.
    if "self_play" not in given and ((isinstance(policies, Mapping) and len(policies) > 1) or given.get("ladder")):
        preset.pop("self_play", None)
    return preset


def refuse_options(settings: Mapping[str, Any]) -> None:
    """Refuse keys that would act as arguments of the Trainer rather than as settings."""
    for name in settings.keys() & {"out", "resume", "trust", "checkpoint"}:
        raise UsageError(f"{name!r} is not a setting. On the command line, write it as an option: --{name}")
    for name in settings.keys() & {"self", "cls", "announce"}:
        raise unknown_setting(name, ())


class _Switches(Settings):
    preset: bool
    adapt: bool


def with_algorithm_spelled_out(given: Mapping[str, Any]) -> dict[str, Any]:
    """Settings in which an `algo` such as `PPO(gamma=0.9)` or `{name: ppo, gamma: 0.9}` is a name and flat settings."""
    algo = given.get("algo")
    if isinstance(algo, Algorithm):
        options = {name: getattr(algo, name) for name in algo.model_fields_set}
        algo = type(algo)
    elif isinstance(algo, Mapping) and "name" in algo:
        options = dict(algo)
        algo = options.pop("name")
    else:
        options = {}
    if isinstance(algo, type) and issubclass(algo, Algorithm):
        algo = algorithm_name(algo) or algo
    elif isinstance(algo, str) and ":" not in algo:
        algo = algo.lower()
    rest = {key: value for key, value in given.items() if key != "algo"}
    return options | rest | ({} if algo is None else {"algo": algo})


def _refuse_unknown(given: Mapping[str, Any], settings: type[Settings], algorithm: type[Algorithm]) -> None:
    known = [*settings.model_fields, *algorithm.model_fields]
    for name in given:
        if name not in known:
            raise unknown_setting(name, known)


def _model_of(start: PolicyDefaults, name: str | None, trust: bool) -> dict[str, Any]:
    """The model settings of the policy that a run starts from, so that its weights fit unless others are given."""
    if not start.init_from:
        return {}
    source = _source_settings(start, name, trust)
    names = [key for key in (*ActorCriticSettings.model_fields, "dueling") if key not in _NOT_INHERITED]
    if start.init_only == "encoder":
        names = ["encoder", "normalize_observations", "damp_spikes", "picture_codes"]
    return {key: getattr(source, key) for key in names if hasattr(source, key)}


def _source_settings(start: PolicyDefaults, name: str | None, trust: bool) -> Settings:
    if not is_trusted_context():
        raise UsageError(f"{untrusted_source()} starts from another folder. If you trust it, pass --trust.")
    # Loading it checks that any code which these settings name may be imported.
    return load_source(start, name, trust).settings
