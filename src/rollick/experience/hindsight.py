"""Hindsight experience replay (Andrychowicz et al. 2017): a batch's goals become ones that were reached later."""

import math
from collections import ChainMap
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from rollick.errors import UsageError
from rollick.experience.columns import DISCOUNT, NEXT, REWARD
from rollick.experience.replay import ReplayBuffer
from rollick.experience.returns import PRICES, discount, priced
from rollick.experience.rows import COMPLETE, LANES, TERMINAL, fetch
from rollick.native import Kernel, Records, at, helper, next_below, next_uniform, record, record_at
from rollick.spaces.goals import Judge
from rollick.spaces.layout import Leaf

# A pair is an achieved goal and a desired one, which the environment is asked about.
_PLAN = record(
    "lanes stream rows width n_steps starts pairs into_achieved into_desired into_own into_batch batch_count "
    "rewards ends scale prices reward discount",
    "share",
)
_FARTHEST = 256  # steps to a goal; an episode is walked link by link
_CHECKED_ROWS = 256


@helper
def _later(lanes: Any, row: int, most: int) -> tuple[int, int]:
    """The row up to `most` after this one in its episode, and how far ahead it is."""
    steps = 0
    while steps < most and at(lanes.kind, np.uint8)[row] == COMPLETE:
        row, steps = np.int64(at(lanes.next, np.int32)[row]), steps + 1  # type: ignore[assignment]
    return row, steps


@helper
def _future(plan: Any, lanes: Any, row: int) -> int:
    """One of the episode's later rows, each as likely as the others."""
    wanted = 1 + next_below(plan.stream, _FARTHEST)
    future, steps = _later(lanes, row, wanted)
    return future if steps == wanted else _later(lanes, row, 1 + next_below(plan.stream, steps))[0]


@Kernel
def _choose_goals(context: int) -> int:
    """Put new goals into the batch, and list a pair for each step of their returns."""
    plan = record_at(context, _PLAN, 0)
    lanes, pair = record_at(plan.lanes, LANES, 0), 0
    for slot in range(plan.width):
        at(plan.starts, np.int64)[slot] = -1
        if next_uniform(plan.stream) >= plan.share:
            continue
        at(plan.starts, np.int64)[slot], row = pair, at(plan.rows, np.int64)[slot]
        goal = _future(plan, lanes, row)
        fetch(lanes, plan.into_batch, plan.batch_count, goal, slot)
        for _ in range(_later(lanes, row, plan.n_steps)[1]):
            following = np.int64(at(lanes.next, np.int32)[row])
            fetch(lanes, plan.into_achieved, 1, following, pair)
            fetch(lanes, plan.into_desired, 1, goal, pair)
            pair += 1
            # One more tells whether the episode ended because of its own goal.
            if at(lanes.kind, np.uint8)[following] == TERMINAL:
                fetch(lanes, plan.into_achieved, 1, following, pair)
                fetch(lanes, plan.into_own, 1, row, pair)
                pair += 1
            row = following
    plan.pairs = pair
    return 0


@Kernel
def _add_up(context: int) -> int:
    """The n-step rewards and discounts under the new goals, from the environment's answers."""
    plan = record_at(context, _PLAN, 0)
    lanes, ends = record_at(plan.lanes, LANES, 0), at(plan.ends, np.uint8)
    for slot in range(plan.width):
        start, row = at(plan.starts, np.int64)[slot], at(plan.rows, np.int64)[slot]
        if start < 0:
            continue
        total, weight = 0.0, 1.0
        for pair in range(start, start + _later(lanes, row, plan.n_steps)[1]):
            total += weight * priced(record_at(plan.prices, PRICES, 0), lanes, row, at(plan.rewards, np.float64)[pair])
            following = np.int64(at(lanes.next, np.int32)[row])
            goes_on = at(lanes.kind, np.uint8)[following] == TERMINAL and ends[pair + 1]
            weight *= 0.0 if ends[pair] else lanes.gamma if goes_on else discount(lanes, row)
            row = following
        at(plan.reward, np.float32)[slot] = total * at(plan.scale, np.float64)[0]
        at(plan.discount, np.float32)[slot] = weight
    return 0


class Hindsight:
    """Relabels a `share` of each batch that a sampler draws from `replay`. `judge` is the environment's."""

    def __init__(self, replay: ReplayBuffer, leaves: tuple[Leaf, Leaf], judge: Judge, share: float) -> None:
        self._replay, self._judge, self._share = replay, judge, share
        self._achieved, self._desired = leaves
        self._checked = 0
        #: Without `compute_terminated`: the goal's reward once it is seen to end episodes, or infinity if it does not.
        self._ending_reward = math.nan

    def bind(self, rows: np.ndarray, n_steps: int, batches: Sequence[Mapping[str, np.ndarray]]) -> None:
        """Work on `batches`, which hold the same transitions, from the `rows` that were drawn."""
        replay, most = self._replay, len(rows) * (n_steps + 1)
        achieved, desired = self._achieved.key, self._desired.key
        self._pairs = [replay.example([achieved], most)[achieved] for _ in range(2)]
        self._rewards, self._ends = np.zeros(most), np.zeros(most, np.uint8)
        self._copies = [(other[name], batches[0][name]) for other in batches[1:] for name in (REWARD, DISCOUNT)]
        goals = [batch[name] for batch in batches for name in (desired, NEXT + desired)]
        source = replay.targets({achieved: self._pairs[0]})
        targets = [{"column": source.array["column"][0], "address": each} for each in goals]
        fields = {
            "lanes": replay.records,
            "stream": replay.stream,
            "scale": replay.reward_scale,
            "prices": replay.price_records,
            "share": self._share,
            "rows": rows,
            "width": len(rows),
            "n_steps": n_steps,
            "starts": np.zeros(len(rows), np.int64),
            "into_achieved": source,
            "into_desired": replay.targets({achieved: self._pairs[1]}),
            "into_own": replay.targets({desired: self._pairs[1]}),
            "into_batch": Records(source.array.dtype, targets),
            "batch_count": len(targets),
            "rewards": self._rewards,
            "ends": self._ends,
            **{name: batches[0][name] for name in (REWARD, DISCOUNT)},
        }
        plan = Records(_PLAN, [fields])
        self._count = plan.fields()["pairs"]
        self._choose_goals, self._add_up = _choose_goals.bind(plan).run, _add_up.bind(plan).run

    def relabel(self) -> None:
        self._choose_goals()
        if count := self._count[0]:
            rewards, ends = self._ask(*(each[:count] for each in self._pairs))
            self._rewards[:count] = rewards
            self._ends[:count] = rewards == self._ending_reward if ends is None else ends
            self._add_up()
            for target, source in self._copies:
                target[:] = source

    def as_relabelled(self, columns: Mapping[str, np.ndarray]) -> Mapping[str, np.ndarray]:
        """Some rows for a normaliser, with achieved goals among the desired ones, which may never move."""
        goals = np.concatenate([columns[self._achieved.key], columns[self._desired.key]])
        return ChainMap({self._desired.key: goals}, columns)  # type: ignore[arg-type]

    def check(self) -> None:
        """Now and then, hold `compute_reward` to what the newest steps really paid, and see whether goals end them."""
        replay = self._replay
        if replay.written - self._checked < min(self._checked, _CHECKED_ROWS):
            return
        rows, self._checked = replay.observed_since(self._checked - replay.spec.count), replay.written
        steps = replay.take(rows[replay.columns["kind"][rows] == COMPLETE])
        paid, achieved, desired = steps[REWARD], steps[NEXT + self._achieved.key], steps[self._desired.key]
        if not len(paid):
            return
        rewards, ends = self._ask(achieved, desired)
        # A goal that moves may be judged where it was or where it is.
        wrong = _differ(rewards, paid) & _differ(self._ask(achieved, steps[NEXT + self._desired.key])[0], paid)
        if wrong.sum() > 1:  # rounding can put one step on the other side of a threshold
            raise UsageError(
                f"The environment paid {paid[wrong][0]:g} for a step to which its `compute_reward` gives "
                f"{rewards[wrong][0]:g}, so hindsight replay would learn another task. Make the two agree, also under "
                "any wrapper that changes rewards, or set hindsight=false."
            )
        if ends is None and self._ending_reward != math.inf:
            reached = rewards == self._ask(desired, desired)[0]
            if reached.any():
                always = (steps[NEXT + "kind"][reached] == TERMINAL).all()
                self._ending_reward = float(rewards[reached][0]) if always else math.inf

    def state_dict(self) -> dict[str, Any]:
        return {"checked": self._checked, "ending_reward": np.array(self._ending_reward)}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._checked, self._ending_reward = state["checked"], float(state["ending_reward"])

    def _ask(self, achieved: np.ndarray, desired: np.ndarray) -> Any:
        return self._judge(achieved.astype(self._achieved.dtype), desired.astype(self._desired.dtype))


def _differ(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return ~np.isclose(first, second, rtol=1e-3, atol=1e-4)
