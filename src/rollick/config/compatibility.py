"""Settings that cannot be trained with together. What depends on the environment is refused where that is known."""

import itertools

from rollick.algorithms.off_policy import OffPolicy
from rollick.algorithms.on_policy import OnPolicy
from rollick.config.config import Config
from rollick.config.variants import config_of_set
from rollick.errors import UsageError
from rollick.settings import to_data

_NEED_A_START = ("init_policy", "init_only", "init_optimizer")
_NEED_PLAY = ("collectors", "self_play", "ladder", "hierarchy", "linger", "curriculum", "adaptive_difficulty")
_ADD_REWARDS = ("motivation", "shaping", "potential", "failure_penalty")
_WITHOUT_COSTS = ("dataset", "collectors", "hierarchy", "self_play", "ladder", "linger")
_NEED_OUR_LOOP = (
    "env", "env_kwargs", "wrappers", "workers", "restarts", "max_episode_steps", "frame_skip", "info_keys", "dataset",
    "cases", "reward_weights", "policies", "episodes", "time", "target_return", *_NEED_PLAY,
)  # fmt: skip


def refuse_incompatible(config: Config) -> None:
    run = config.run
    if not config.learners:
        raise UsageError("No policy learns: all are frozen or scripted. To compare players, use `rollick arena`.")
    # A policy may start afresh beside others that do not, so an option is idle only if nobody uses it.
    for name in _NEED_A_START:
        asking = [player.settings for player in config.every_player if getattr(player.settings, name)]
        if asking and not any(settings.init_from for settings in asking):
            raise UsageError(f"{name} has no effect without init_from. Name a run to start from, or leave it out.")
    if run.cost_limit:
        _refuse_beside_limits(config)
    if run.engine == "tape" and run.device not in ("cpu", "auto"):
        raise UsageError(f"engine=tape runs on the CPU, and does not combine with device={run.device}. Leave one out.")
    _refuse_leaks(config)
    (_refuse_outside if run.outside else _refuse_offline if config.offline else _refuse_online)(config)


def _refuse_leaks(config: Config) -> None:
    """Training, validation and test must not share a case of one and the same environment."""
    held_out = [name for name in (config.run.validation_set, config.run.test_set) if name is not None]
    uses = {f"the set {name!r}": config_of_set(config, name).run for name in held_out} | {"training": config.run}
    for (one, first), (other, second) in itertools.combinations(uses.items(), 2):
        is_same = all(to_data(getattr(first, name)) == to_data(getattr(second, name)) for name in ("env", "env_kwargs"))
        shared = set(map(repr, first.cases or ())) & set(map(repr, second.cases or ()))
        if shared and is_same:
            raise UsageError(f"The case {min(shared)} is in both {one} and {other}. Give each its own cases.")


def _refuse_beside_limits(config: Config) -> None:
    used = [name for name in _WITHOUT_COSTS if getattr(config.run, name)]
    if used:
        raise UsageError(f"cost_limit does not combine with {used[0]}. Leave one of them out.")
    for player in config.learners:
        if not isinstance(player.algorithm, OnPolicy | OffPolicy):
            name = type(player.algorithm).__name__.lower()
            raise UsageError(f"cost_limit does not combine with {name}. Use ppo, sac or dqn.")


def _refuse_online(config: Config) -> None:
    run = config.run
    if run.dataset:
        _refuse_beside_replay(config)
    if run.env is None:
        raise UsageError("Name an environment, such as CartPole-v1.")
    central = any(player.algorithm.central_critic for player in config.learners)
    for name, used in (("central_critic", central), ("self_play", run.self_play), ("ladder", run.ladder)):
        if used and run.hierarchy:
            raise UsageError(f"{name} does not combine with hierarchy. Leave one of them out.")
    if any(getattr(player.algorithm, "simulations", 0) for player in config.learners):
        for name in (name for name in ("collectors", "workers", "teams") if getattr(run, name)):
            raise UsageError(f"A search in training does not combine with {name}. Use klent, which needs none.")
    if run.collectors and run.n_envs % run.collectors:
        raise UsageError(
            f"{run.collectors} collectors cannot share n_envs={run.n_envs} evenly. "
            f"Give a multiple, such as n_envs={-(-run.n_envs // run.collectors) * run.collectors}."
        )
    if run.collectors and any(callback.name.lower() == "log_episodes" for callback in run.callbacks):
        raise UsageError("log_episodes does not combine with collectors. Use `rollick record` on the run instead.")


def _refuse_beside_replay(config: Config) -> None:
    run = config.run
    for player in config.learners:
        algorithm, name = player.algorithm, type(player.algorithm).__name__.lower()
        if not isinstance(algorithm, OffPolicy):
            raise UsageError(
                f"{name} learns by playing, so it does not combine with a dataset. Use sac, td3 or dqn, which replay "
                f"it, or learn from it with --algo bc or iql and start {name} from that run with init_from."
            )
        # A recording holds one seat's view and the environment's own rewards, and has no priorities.
        used = {
            "memory": algorithm.memory != "none",
            "central_critic": algorithm.central_critic,
            "discount_by=tick": algorithm.discount_by == "tick",
            "prioritized_replay": algorithm.prioritized_replay,
            "buffer_size=0": not algorithm.buffer_size,
            "batch_size=1": algorithm.batch_size == 1,
            "extrinsic_scale": player.settings.extrinsic_scale != 1,
            "team_spirit": run.team_spirit != 0,
            "linger": run.linger,
            "collectors": run.collectors,
            "holdout": run.holdout,
            **{setting: getattr(player.settings, setting) for setting in _ADD_REWARDS},
        }
        for setting in filter(used.get, used):
            raise UsageError(f"{setting} does not combine with a dataset beside replay. Turn one of them off.")


def _refuse_outside(config: Config) -> None:
    run, algorithm = config.run, config.algorithm
    others = {
        "n_envs": run.n_envs > 1,
        "central_critic": algorithm.central_critic,
        "discount_by=tick": algorithm.discount_by == "tick",
        "log_episodes": any(callback.name.lower() == "log_episodes" for callback in run.callbacks),
        "eval_every without eval_sets": run.eval_every and not run.eval_sets,
        f"algo={run.algo.name}": algorithm.offline,
    }
    for name, used in (
        {name: getattr(run, name) not in (None, False, [], {}, ()) for name in _NEED_OUR_LOOP} | others
    ).items():
        if used:
            raise UsageError(f"{name} does not combine with an Agent, whose loop is yours. Leave it out.")


def _refuse_offline(config: Config) -> None:
    run = config.run
    used = [name for name in _NEED_PLAY if getattr(run, name)] + ["team_spirit"] * (run.team_spirit != 0)
    for player in config.learners:
        name = type(player.algorithm).__name__.lower()
        if not player.algorithm.offline:
            raise UsageError(f"{name} learns by playing, so it does not combine with a policy that learns offline.")
        if not run.dataset:
            raise UsageError(f"{name} learns from recorded episodes. Name some, as in dataset=demos.")
        used += [setting for setting in _ADD_REWARDS if getattr(player.settings, setting)]
        used += ["extrinsic_scale"] * (player.settings.extrinsic_scale != 1)
    if used:
        raise UsageError(f"{used[0]} does not combine with learning from a dataset. Leave it out.")
    if run.env is None and (run.eval_every or run.target_return is not None):
        setting = "eval_every" if run.eval_every else "target_return"
        raise UsageError(f"{setting} needs an environment to evaluate in. Name one, or leave it out.")
