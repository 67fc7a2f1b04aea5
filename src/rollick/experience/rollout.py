"""The rollout buffer: filled, learned from once on-policy, and emptied but for the rows that are still open."""

import math
from typing import Any

import numpy as np

from rollick.experience.columns import ADVANTAGE, RETURN, VALUE
from rollick.experience.lanes import Lanes, LaneSpec, resized
from rollick.experience.returns import GAE, count_returns, gae
from rollick.experience.rows import COLUMN, COMPLETE, LANES, NONE, OPEN
from rollick.native import Kernel, Records, at, copy_bytes, helper, record, record_at

#: `order` lists the rows to learn from, lane by lane. Sequence i is `order[starts[i]:starts[i + 1]]`.
ROLLOUT = record(
    "lanes lane_count column_count kept order starts count sequences sequence_length "
    "offsets running moments normalize stream",
    "scale",
)
_CLIP_SCALED_REWARD = 10.0


@helper
def _mark_kept(rollout: Any, lanes: Any) -> None:
    """Flag the rows that wait for the next rollout: the open ones, or all those of an unfinished episode."""
    kept, kinds, following = at(rollout.kept, np.int32), at(lanes.kind, np.uint8), at(lanes.next, np.int32)
    for row in range(lanes.head - 1, -1, -1):
        kept[row] = kinds[row] == OPEN or (lanes.whole_episodes and kinds[row] == COMPLETE and kept[following[row]] > 0)


@helper
def _list_sequences(rollout: Any, lanes: Any) -> None:
    kept, kinds, lane = at(rollout.kept, np.int32), at(lanes.kind, np.uint8), at(lanes.lane, np.int32)
    offsets, order, starts = at(rollout.offsets, np.int64), at(rollout.order, np.int32), at(rollout.starts, np.int32)
    for index in range(rollout.lane_count):
        offsets[index] = 0
    for row in range(lanes.head):
        offsets[lane[row]] += kinds[row] == COMPLETE and not kept[row]
    count = sequences = 0
    for index in range(rollout.lane_count):
        rows, offsets[index] = offsets[index], count
        for start in range(count, count + rows, rollout.sequence_length):
            starts[sequences] = start
            sequences += 1
        count += rows
    starts[sequences] = count
    for row in range(lanes.head):
        if kinds[row] == COMPLETE and not kept[row]:
            order[offsets[lane[row]]] = row
            offsets[lane[row]] += 1
    rollout.count, rollout.sequences = count, sequences


@Kernel
def _select(context: int) -> int:
    rollout = record_at(context, ROLLOUT, 0)
    lanes = record_at(rollout.lanes, LANES, 0)
    _mark_kept(rollout, lanes)
    _list_sequences(rollout, lanes)
    if rollout.normalize:
        order, moments = at(rollout.order, np.int32), at(rollout.moments, np.float64)
        deviation, _ = count_returns(lanes, order, rollout.count, at(rollout.running, np.float64), moments)
        # Where every sum has been the same, there is no deviation to divide by.
        rollout.scale = 1 / deviation if deviation > 1e-6 * abs(moments[1]) + 1e-12 else 1.0
    return 0


@Kernel
def _carry_over(context: int) -> int:
    """Move the kept rows to the front."""
    rollout = record_at(context, ROLLOUT, 0)
    lanes = record_at(rollout.lanes, LANES, 0)
    latest, previous, count = at(lanes.latest, np.int64), at(lanes.previous, np.int32), 0
    for lane in range(rollout.lane_count):
        latest[lane] = NONE
    for row in range(lanes.head):
        if at(rollout.kept, np.int32)[row]:
            for index in range(rollout.column_count if row > count else 0):
                column = record_at(lanes.columns, COLUMN, index)
                copy_bytes(column.address + count * column.size, column.address + row * column.size, column.size)
            lane = at(lanes.lane, np.int32)[count]
            previous[count] = latest[lane]
            if latest[lane] >= 0:
                at(lanes.next, np.int32)[latest[lane]] = count
            latest[lane] = count
            count += 1
    lanes.head = count
    return 0


class RolloutBuffer(Lanes):
    """Lanes with advantages. They are learned from in sequences of a lane's rows, which may span episodes.

    With `whole_episodes`, a row is ready only once its episode has ended.
    """

    def __init__(
        self,
        spec: LaneSpec,
        quota: int,
        seed: int,
        *,
        sequence_length: int = 1,
        whole_episodes: bool = False,
        normalize_rewards: bool = False,
    ) -> None:
        self.sequence_length = sequence_length
        self.plan = Records(ROLLOUT, [{}])
        self._gae_records = Records(GAE, [{"limit": _CLIP_SCALED_REWARD if normalize_rewards else math.inf}])
        self._lists = {name: np.zeros(0, np.int32) for name in ("kept", "order", "starts")}
        super().__init__(spec, quota + quota // 8 + 4 * spec.count, quota)
        for name in (VALUE, ADVANTAGE, RETURN):
            self.add_column(name)
        self.records.set(0, whole_episodes=whole_episodes)
        self._saved = {
            "running": np.zeros(spec.count),
            "moments": np.zeros(3),
            "stream": np.array([seed], np.uint64),
        }
        self.plan.set(
            0,
            lanes=self.records,
            lane_count=spec.count,
            sequence_length=sequence_length,
            offsets=np.zeros(spec.count, np.int64),
            normalize=normalize_rewards,
            scale=1.0,
            **self._saved,
        )
        self._plan, self._gae = self.plan.fields(), self._gae_records.fields()
        self._select, self._carry_over = _select.bind(self.plan), _carry_over.bind(self.plan)
        self._run_gae = gae.bind(self._gae_records).run

    def select_complete_rows(self) -> None:
        """Choose the `rows` to learn from, and count their rewards toward `reward_scale`."""
        self._select.run()

    def compute_advantages(self, gae_lambda: float) -> None:
        """Fill the advantages and returns of `rows` by GAE. Every row needs its value."""
        fields = self._gae
        fields["scale"][0] = self.reward_scale
        fields["gae_lambda"][0], fields["count"][0] = gae_lambda, self._plan["count"][0]
        self._run_gae()

    @property
    def rows(self) -> np.ndarray:
        """The rows that `select_complete_rows` chose."""
        return self._lists["order"][: self._plan["count"][0]]

    @property
    def sequences(self) -> int:
        return self._plan["sequences"][0]

    @property
    def explained_variance(self) -> float:
        """The share of the variance of the latest returns that their values account for."""
        return self._gae["explained"][0]

    @property
    def reward_scale(self) -> float:
        """What rewards are multiplied by, and so the unit of the values (Engstrom et al. 2020, A.2)."""
        return self._plan["scale"][0]

    def release(self) -> None:
        self._carry_over.run()
        super().release()

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {name: array.copy() for name, array in self._saved.items()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        for name, array in self._saved.items():
            array[:] = state[name]

    def _allocate(self, capacity: int) -> None:
        super()._allocate(capacity)
        self._lists = {name: resized(array, capacity + 1) for name, array in self._lists.items()}
        self.plan.set(0, column_count=len(self.columns), **self._lists)
        results = {"value": VALUE, "advantage": ADVANTAGE, "target": RETURN}
        columns = {field: self.columns.get(name, 0) for field, name in results.items()}
        self._gae_records.set(0, lanes=self.records, order=self._lists["order"], **columns)
