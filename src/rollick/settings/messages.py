"""One-line errors for bad settings."""

import reprlib
from collections.abc import Iterable, Mapping
from typing import Any

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from rollick.errors import UsageError, nearest

# What Stable-Baselines3 and its Zoo, RLlib and CleanRL call our settings. These are suggested, never accepted:
# several differ in meaning (RLlib's train_batch_size is n_steps times n_envs).
_OTHER_SPELLINGS = {
    "action_noise": "noise_type exploration_config",
    "activation": "activation_fn fcnet_activation",
    "algo": "algorithm run",
    "batch_size": "sgd_minibatch_size minibatch_size mini_batch_size num_minibatches nminibatches train_batch_size",
    "buffer_size": "capacity replay_buffer_config replay_size memory_size",
    "checkpoint_every": "checkpoint_freq checkpoint_frequency save_freq",
    "clip_range": "clip_param clip_coef cliprange clip_eps",
    "clip_range_vf": "vf_clip_param clip_vloss",
    "critic_learning_rate": "critic_lr q_lr qf_lr vf_lr",
    "device": "cuda num_gpus",
    "encoder": "features_extractor_class custom_model conv_filters",
    "ent_coef": "entropy_coeff entropy_coef entropy_coeff_schedule alpha initial_alpha autotune",
    "env": "env_id env_name gym_id",
    "env_kwargs": "env_config",
    "eval_episodes": "n_eval_episodes evaluation_duration",
    "eval_every": "eval_freq evaluation_interval",
    "exploration_final_eps": "epsilon end_e final_epsilon",
    "exploration_initial_eps": "epsilon start_e initial_epsilon",
    "frame_stack": "n_stack num_stack stack_size",
    "gae_lambda": "lambda lambda_ lam",
    "gamma": "discount discount_factor",
    "learning_rate": "lr lr_schedule anneal_lr policy_lr actor_lr",
    "learning_starts": "num_steps_sampled_before_learning_starts warmup_steps",
    "max_episode_steps": "max_steps horizon time_limit",
    "max_grad_norm": "grad_clip",
    "memory": "use_lstm",
    "memory_size": "lstm_hidden_size lstm_cell_size",
    "n_envs": "num_envs num_envs_per_worker num_envs_per_env_runner",
    "n_epochs": "num_sgd_iter update_epochs num_epochs noptepochs epochs",
    "n_steps": "num_steps rollout_fragment_length train_batch_size train_batch_size_per_learner",
    "net_arch": "fcnet_hiddens policy_kwargs hiddens hidden_sizes model model_config",
    "noise_std": "exploration_noise",
    "normalize_advantage": "norm_adv",
    "normalize_observations": "normalize norm_obs observation_filter",
    "normalize_rewards": "normalize norm_reward",
    "out": "tensorboard_log log_dir logdir storage_path local_dir exp_name",
    "policy_delay": "policy_frequency",
    "steps": "total_timesteps n_timesteps timesteps_total timesteps num_timesteps total_steps max_steps",
    "target_kl": "kl_target",
    "target_noise_clip": "noise_clip",
    "target_policy_noise": "policy_noise target_noise",
    "target_update_interval": "target_network_update_freq target_network_frequency target_update_freq",
    "time": "time_limit time_total_s",
    "train_freq": "train_frequency",
    "vf_coef": "vf_loss_coeff value_loss_coef",
    "workers": "num_workers num_env_runners num_rollout_workers n_workers",
    "wrappers": "env_wrapper wrapper_class",
}

# Settings of theirs that need more than another name.
_OTHER_WAYS = {
    "policy": "Leave it out: the network follows from the spaces.",
    "policy_kwargs": "Write its entries as settings of their own: 'net_arch', 'critic_arch', 'activation', 'encoder'.",
    "use_sde sde_sample_freq use_sde_at_warmup": "There is no gSDE. 'noise_correlation' has the same purpose.",
    "ortho_init": "Did you mean 'init', which is orthogonal, xavier or torch?",
    "use_rms_prop": "Did you mean 'optimizer'?",
    "optimize_memory_usage replay_buffer_kwargs": "Leave it out: each observation is stored once.",
    "verbose log_interval stats_window_size": "Leave it out. 'report_every' sets how often a run reports.",
    "vec_env_wrapper": "Use 'frame_stack', or 'wrappers' for single environments.",
}


class SettingError(UsageError):
    """A problem with one setting. `path` grows at the front as the error leaves nested settings."""

    def __init__(self, path: str, problem: str, opening: str = "Setting {}:") -> None:
        super().__init__(path, problem, opening)
        self.path, self.problem, self.opening = path, problem, opening

    def under(self, parent: str) -> "SettingError":
        return SettingError(".".join(filter(None, (parent, self.path))), self.problem, self.opening)

    def __str__(self) -> str:
        text = f"{self.opening.format(repr(self.path))} {self.problem}" if self.path else self.problem
        return " ".join(text.split())


def unknown_setting(name: str, known_names: Iterable[str]) -> UsageError:
    """The error for a setting that does not exist, with the one that was probably meant."""
    known, name = list(known_names), str(name)
    spelling = name.lower().replace("-", "_")
    meant = [ours for ours, theirs in _OTHER_SPELLINGS.items() if ours in known and spelling in theirs.split()]
    if not meant and (match := nearest(spelling, known)):
        meant = [match]
    ways = [advice for theirs, advice in _OTHER_WAYS.items() if spelling in theirs.split() and "net_arch" in known]
    if ways:
        advice = ways[0]
    elif meant:
        advice = f"Did you mean {' or '.join(map(repr, meant))}?"
    else:
        advice = f"Choose from: {', '.join(known)}." if 0 < len(known) <= 12 else ""
    return SettingError(name, advice, "Unknown setting {}.")


def explain(error: ValidationError, given: Any) -> UsageError:
    """The first of pydantic's complaints about `given`, in one line."""
    located = [(_path(details, given), details) for details in error.errors(include_url=False)]
    # A union complains once per member. The member that got furthest into the value is the one that was meant.
    field = located[0][0][:1]
    path = max((path for path, _ in located if path[:1] == field), key=len)
    complaints = [details for other, details in located if other == path]
    dotted = ".".join(map(str, path))

    causes = [cause for details in complaints if isinstance(cause := details.get("ctx", {}).get("error"), Exception)]
    for cause in causes:
        if isinstance(cause, SettingError):
            return cause.under(dotted)
    if causes:
        return SettingError(dotted, str(causes[0]))
    if complaints[0]["type"] == "missing":
        return SettingError(dotted, "", "Setting {} is required.")
    wanted = " or ".join(dict.fromkeys(map(_expectation, complaints)))
    return SettingError(dotted, f"Expected {wanted}, not {reprlib.repr(complaints[0]['input'])}.")


def _expectation(details: ErrorDetails) -> str:
    plain = {
        "int": "a whole number",
        "float": "a number",
        "bool": "true or false",
        "string": "text (put it in quotes)",
        "list": "a list",
        "tuple": "a list",
        "dict": "a mapping",
        "model": "a mapping",
    }
    kind, _, fault = details["type"].partition("_")
    if kind in plain and fault in ("type", "parsing", "from_float"):
        return plain[kind]
    message = details["msg"]
    if message.startswith("Input should be "):
        return ("a value " if kind in ("greater", "less") else "") + message.removeprefix("Input should be ")
    return f"another value ({message})"


def _path(details: ErrorDetails, given: Any) -> tuple[str | int, ...]:
    """The keys and indices that lead to the fault, without the labels that pydantic adds for members of unions."""
    location, path = details["loc"], []
    for depth, key in enumerate(location):
        if (isinstance(given, Mapping) and key in given) or (
            isinstance(given, list | tuple) and isinstance(key, int) and key < len(given)
        ):
            path.append(key)
            given = given[key]  # type: ignore[index]
        elif depth == 0 or (details["type"] == "missing" and depth == len(location) - 1):
            path.append(key)
    return tuple(path)
