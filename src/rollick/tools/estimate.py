"""Off-policy evaluation: what a policy would earn, judged from recorded episodes and no environment."""

import math
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import torch

from rollick.activity import working
from rollick.config.config import Config, make_config
from rollick.config.variants import saved_config
from rollick.datasets import Entry, Selection
from rollick.datasets.checks import Rows
from rollick.errors import UsageError
from rollick.evaluation import statistics
from rollick.evaluation.fitted_q import Logged, fitted_q
from rollick.loading.policies import load_all
from rollick.loading.run import PathLike, open_run, read_checkpoint
from rollick.players.make import PLAYS
from rollick.policies import Policy
from rollick.policies.commands import continuous_columns
from rollick.runs import Which
from rollick.spaces import Columns
from rollick.text import number, span
from rollick.training.recorded import RecordedEpisodes

_MOST_STEPS = 50_000
_MOST_WORK = 4e10  # steps squared times the numbers in an observation, as in a search among wide ones
_MOST_NUMBERS = 1024  # in an observation; beyond that, distances say little about what is alike
_OTHER_CHOICE = 10.0  # how far apart two categories are, in typical distances between states
_ROWS_AT_ONCE = 4096


@dataclass(frozen=True)
class Estimate:
    """A policy's mean return over `horizon` steps, discounted by `gamma`, beside that of the log itself.

    If the log cannot support an estimate, `problem` says why, and `value` and `interval` are None.
    """

    value: float | None
    interval: tuple[float, float] | None
    logged_value: float
    logged_interval: tuple[float, float] | None
    gamma: float
    horizon: int
    episodes: int
    problem: str | None

    def to_data(self) -> dict[str, Any]:
        """The same as JSON values."""
        return asdict(self)

    def __str__(self) -> str:
        title = f"Return over {self.horizon:,} steps at gamma {self.gamma:g}, from {self.episodes:,} recorded episodes"
        own = f"  the policy: no estimate. The log cannot support one: {self.problem}."
        if self.interval is not None:
            own = f"  the policy: {number(self.value)} (95% interval {span(*self.interval)})"
        spread = f" ({span(*self.logged_interval)})" if self.logged_interval else ""
        return "\n".join([title, own, f"  the log:    {number(self.logged_value)}{spread}"])


def estimate(
    source: Policy | PathLike,
    dataset: Any = None,
    *,
    gamma: float | None = None,
    policy: str | None = None,
    checkpoint: Which | None = None,
    trust: bool = False,
) -> Estimate:
    """Estimate what a policy, or that of a run, earns when it does not explore, by fitted Q evaluation.

    `dataset` should hold episodes that it has not learned from. The default is those that the run held out.
    `gamma` is by default the policy's own, and `policy` names one of a run's several.
    """
    if gamma is not None and not 0 <= gamma <= 1:
        raise UsageError(f"gamma must be from 0 to 1, not {gamma}.")
    if isinstance(source, Policy):
        if dataset is None:
            raise UsageError("Give the episodes to judge the policy by: estimate(policy, dataset).")
        recorded = _opened(dataset)
        return _estimated(source, recorded, list(recorded.labels), gamma)
    policies, config = load_all(source, checkpoint, trust=trust), saved_config(source, trust)
    run = open_run(source, checkpoint)
    name = run.choose_policy(policy)
    if dataset is not None:
        recorded = _opened(dataset, dataset_columns=config.run.dataset_columns)
        seats = {labels.seat for labels in recorded.labels.values()} - {None}
        own = seats & set(run.policy_state(name).get(PLAYS, ()))
        return _estimated(policies[name], recorded, recorded.of_seats(own, seats if own else ()), gamma)
    stage = read_checkpoint(run.folder, "latest", ["stage"]).parts["stage"] if config.offline else {}
    return _estimated(policies[name], *_held_out(config, stage.get("held_out", {}).get(name, ())), gamma)


def _opened(dataset: Any, **settings: Any) -> RecordedEpisodes:
    return RecordedEpisodes(make_config({"algo": "bc", "dataset": dataset, **settings}, fresh=False))


def _held_out(config: Config, saved: Any) -> tuple[RecordedEpisodes, list[Entry]]:
    if not len(saved):
        raise UsageError("The run held no episodes out. Name a data set that the policy has not learned from.")
    recorded = RecordedEpisodes(config)
    entries = [Entry(source, episode) for source, episode, _ in saved.tolist()]
    if not set(entries) <= recorded.labels.keys() or not np.array_equal(recorded.listed(entries), saved):
        raise UsageError("The data set is not what it was when the run began. Name one to judge the policy by.")
    return recorded, entries


def _estimated(policy: Policy, recorded: RecordedEpisodes, entries: list[Entry], gamma: float | None) -> Estimate:
    if policy.memory_size:
        raise UsageError("A policy with a memory cannot be judged from a log, which holds none of its states.")
    if (size := sum(map(math.prod, policy.inputs.shapes.values()))) > _MOST_NUMBERS:
        raise UsageError(f"An estimate from a log takes observations of up to {_MOST_NUMBERS:,} numbers.")
    gamma = _gamma_of(policy) if gamma is None else gamma
    order = np.random.default_rng(0).permutation(len(entries))
    steps = recorded.listed(entries)[order, 2]
    taken = order[steps.cumsum() - steps < min(_MOST_STEPS, math.sqrt(_MOST_WORK / size))]
    selection = recorded.selection([entries[index] for index in np.sort(taken)], policy)
    with working("Estimating the policy's return"):
        log = _logged(policy, recorded, selection)
        horizon = int(log.lengths.max())
        fit = fitted_q(log, gamma, horizon)
    starts = log.lengths.cumsum() - log.lengths
    age = np.arange(len(log.rewards)) - np.repeat(starts, log.lengths)
    returns = np.add.reduceat(log.rewards * gamma**age, starts)
    own = statistics.estimate(returns)
    logged = float(returns.mean()), (own.low, own.high) if len(returns) > 1 else None
    return Estimate(fit.value, fit.interval, *logged, gamma, horizon, len(returns), fit.problem)


def _gamma_of(policy: Policy) -> float:
    schedule = getattr(policy.settings, "gamma", None)
    return 0.99 if schedule is None else schedule.at(2**62, 1.0)


def _logged(policy: Policy, recorded: RecordedEpisodes, selection: Selection) -> Logged:
    parts: list[Rows] = list(recorded.checked(selection, policy, needs_rewards=True))
    names = ("lengths", "terminated", "actions", "rewards")
    lengths, terminated, actions, rewards = (np.concatenate([getattr(part, name) for part in parts]) for name in names)
    columns = {key: np.concatenate([part.columns[key] for part in parts]) for key in parts[0].columns}
    states, chosen = _decided(policy, columns)
    rows = np.arange(len(actions)) + np.repeat(np.arange(len(lengths)), lengths)
    states = _standardized(states, states[rows]) / math.sqrt(states.shape[1])
    logged, chosen = _action_points(policy, actions, chosen)
    goes_on = np.ones(len(rows), bool)
    goes_on[lengths.cumsum() - 1] = ~terminated
    starts, own = rows[lengths.cumsum() - lengths], np.hstack([states, chosen])
    return Logged(
        np.hstack([states[rows], logged]), own[rows + 1], own[starts], rewards.astype(float), goes_on, lengths
    )


@torch.no_grad()
def _decided(policy: Policy, columns: Columns) -> tuple[np.ndarray, np.ndarray]:
    """What the policy reads of each row, and the action that it takes there."""
    states, actions = [], []
    for start in range(0, len(next(iter(columns.values()))), _ROWS_AT_ONCE):
        batch = {
            key: torch.tensor(values[start : start + _ROWS_AT_ONCE], device=policy.device)
            for key, values in columns.items()
        }
        states.append(torch.cat([each.flatten(1) for each in policy.inputs(batch).values()], 1))
        actions.append(policy.decide(batch, explore=False).command)
    return torch.cat(states).double().cpu().numpy(), policy.commands.inverse(torch.cat(actions).cpu().numpy())


def _action_points(policy: Policy, logged: np.ndarray, chosen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Both kinds of actions as coordinates: continuous values by their spread in the log, and categories far apart."""
    both, continuous = np.concatenate([logged, chosen]), continuous_columns(policy.seat.action)
    values = _standardized(both[:, continuous], logged[:, continuous]) / math.sqrt(max(continuous.sum(), 1))
    choices = [_OTHER_CHOICE * (column[:, None] == np.unique(column)) for column in both[:, ~continuous].T]
    points = np.hstack([values, *choices])
    return points[: len(logged)], points[len(logged) :]


def _standardized(values: np.ndarray, logged: np.ndarray) -> np.ndarray:
    """What never varies in the log puts any other value far away."""
    return (values - logged.mean(0)) / np.maximum(logged.std(0), 1e-3)
