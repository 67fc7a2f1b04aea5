"""Rows that travel in batches, beside a twin collector that writes them directly."""

from contextlib import closing

import numpy as np
import pytest
from support.clusters import copied

from rollick.algorithms.ppo import PPO
from rollick.collector.collector import Collector
from rollick.distributed.send_buffer import SendBuffer, deliver
from rollick.engine import Engine
from rollick.envs import EnvSettings, make_worlds
from rollick.experience import LaneSpec, RolloutBuffer
from rollick.experience.replay import ReplayBuffer
from rollick.experience.rows import COMPLETE, CUT, TERMINAL
from rollick.loading.policies import build_policy
from rollick.players.network import NetworkActor

NEVER = 10**9


@pytest.mark.parametrize(
    ("env", "model", "kind"),
    [
        ({"env": "rollick/TicTacToe-v0"}, {}, "rollout"),
        ({"env": "rollick/LightCycles-v0"}, {"encoder": "flatten"}, "whole episodes"),
        ({"env": "support.toys:Cue", "env_kwargs": {"delay": 2}}, {"memory": "gru", "memory_size": 4}, "rollout"),
        ({"env": "CartPole-v1", "frame_stack": 3, "max_episode_steps": 11}, {}, "ring"),
    ],
)
def test_delivered_rows_equal_those_written_in_place(env, model, kind):
    results = []
    for remote in (False, True):
        with closing(make_worlds(EnvSettings(**env, n_envs=3), 5)) as worlds:
            seat = worlds.seats[0]
            policy = build_policy(PPO(net_arch=[8], **model), seat, 0)
            spec, whole = LaneSpec(seat, worlds.acting.size, policy.memory_size, by_tick=True), kind == "whole episodes"
            lanes = ReplayBuffer(spec, 150, 1, 0) if kind == "ring" else RolloutBuffer(spec, 1, 0, whole_episodes=whole)
            written = SendBuffer(spec, whole) if remote else lanes
            written.shared["quota"][0] = NEVER
            written.set_gamma(0.9)
            actor = NetworkActor("main", policy, seat, Engine(), True, written)
            collector = Collector(worlds, [actor], [[0] * len(worlds.seats)])
            collector.reset()
            ready = []
            for ticks in (0, 1, 7, 1, 30, 2, 19):
                collector.collect(ticks)
                if remote:
                    deliver(copied(written.pack()), lanes, 0)
                ready.append((lanes.ready, lanes.fresh.tolist(), lanes.latest.tolist(), lanes.length.tolist()))
                if kind == "ring":
                    lanes.release()
            results.append((ready, lanes.state_dict()["columns"]))
    (expected_ready, expected), (ready, columns) = results
    assert ready == expected_ready
    complete, closing_rows = expected["kind"] == COMPLETE, np.isin(expected["kind"], (CUT, TERMINAL))
    assert complete.sum() > 50
    for name, column in expected.items():
        # Only a complete row has a decision, and only a closing row a result.
        rows = {"action": complete, "log_prob": complete, "won": closing_rows}.get(name, slice(None))
        np.testing.assert_array_equal(columns[name][rows], column[rows], name)
