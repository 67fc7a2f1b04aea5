import shutil
from contextlib import nullcontext

import pytest
from gymnasium.spaces import Box, Discrete
from support.games import SMALL, TIC_TAC_TOE, first_legal
from support.tools import quick_run

import rollick
from rollick.collector.collector import Collector
from rollick.envs import EnvSettings, make_worlds
from rollick.errors import UsageError
from rollick.players.make import check_fit, label, make_actor
from rollick.settings import untrusted
from rollick.spaces import ActionLayout, Layout, Seat


class Countdown:
    """Rules for minimax that call the highest free square the best."""

    def position(self, observation):
        return observation["action_mask"].nonzero()[0].tolist(), 0

    def player(self, position):
        return 0

    def moves(self, position):
        return position[0]

    def after(self, position, move):
        return [], move

    def score(self, position):
        return position[1]


@pytest.fixture(scope="module")
def worlds():
    return make_worlds(EnvSettings(env=TIC_TAC_TOE), seed=0)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    policies = {"noughts": {"seats": "player_2"}, "crosses": {}}
    with rollick.Trainer(TIC_TAC_TOE, policies=policies, out=tmp_path_factory.mktemp("run") / "a", **SMALL) as trainer:
        trainer.train(50)
    return trainer


@pytest.mark.parametrize(
    ("player", "move"),
    [(first_legal, 0), ("support.games:first_legal", 0), ({"name": "minimax:1", "game": Countdown}, 8)],
)
def test_python_players_move_inside_the_compiled_loop(worlds, player, move):
    collector = Collector(worlds, [make_actor(player, worlds)], [[0, 0]])
    collector.reset()
    collector.collect(max_ticks=1)
    assert worlds.commands[0][0, 0] == move


def test_a_folder_gives_the_policy_that_is_named_or_else_the_one_of_that_seat(worlds, run):
    checkpoint = run.path / "checkpoints" / str(run.steps)
    cases = [(run.path, 0, "crosses"), (checkpoint, 1, "noughts"), (f"{checkpoint}:noughts", 0, "noughts")]
    cases += [(f"{run.path}:crosses", 1, "crosses"), ({"name": str(run.path), "policy": "crosses"}, 1, "crosses")]
    for player, seat, name in cases:
        assert rollick.compare_weights(make_actor(player, worlds, seat).policy, run.policies[name]) == {}


def test_a_stranger_may_name_built_in_players_but_no_code_and_no_folder(worlds, run):
    with untrusted("their run"):
        assert [make_actor(player, worlds).name for player in ("random", "minimax:3")] == ["random", "minimax:3"]
        for player in ("support.games:first_legal", run.path, {"name": "minimax:1", "game": "support.games:Auction"}):
            with pytest.raises(UsageError, match=r"their run .*--trust"):
                make_actor(player, worlds)


@pytest.mark.parametrize(
    ("player", "message"),
    [
        ("minimax", "as in minimax:4"),
        ("minimax:0", "as in minimax:4"),
        ({"name": "random", "depth": 2}, "option of the player random 'depth'"),
        ("runs/nowhere", "no player or folder"),
    ],
)
def test_a_bad_description_is_named(worlds, player, message):
    with pytest.raises(UsageError, match=message):
        make_actor(player, worlds)


def test_labels_are_short():
    players = ["/a/b/bots.py:flee", {"name": "bots:Flee", "speed": 2}, lambda observation: 0]
    assert [label(player) for player in players] == ["bots.py:flee", "bots:Flee(speed=2)", "lambda"]


@pytest.mark.parametrize(
    ("observations", "actions", "allowed", "message"),
    [
        (Discrete(3), Discrete(4), [0, 2], None),
        (Discrete(5), Discrete(4), [0, 2], r"observation as Discrete\(4\), but there gives .*Discrete\(5\)"),
        (Box(0, 1, (2,)), Discrete(4), [0, 2], r"there gives observation as float32\[2\]\.$"),
        (Discrete(4), Discrete(4), [0, 3], "under its allowed_actions"),
        (Discrete(4), Discrete(2), None, r"there takes Discrete\(2\)"),
    ],
)
def test_a_policy_fits_only_where_its_categories_mean_the_same(observations, actions, allowed, message):
    policy = rollick.PPO().make_policy(Seat(Layout(Discrete(4)), ActionLayout(Discrete(4), [0, 2]), False), 0)
    with pytest.raises(UsageError, match=message) if message else nullcontext():
        check_fit("It", policy, Seat(Layout(observations), ActionLayout(actions, allowed), False), "there")


def test_a_policy_does_not_fit_actions_that_are_numbered_from_elsewhere():
    own, other = (Seat(Layout(Discrete(2)), ActionLayout(Discrete(2, start=start)), False) for start in (0, 1))
    with pytest.raises(UsageError, match="start=1"):
        check_fit("It", rollick.PPO().make_policy(own, 0), other, "there")


def test_trust_reaches_the_opponents_of_an_evaluation(tmp_path):
    settings = SMALL | {"engine": "eager"}
    with rollick.Trainer(TIC_TAC_TOE, out=tmp_path / "theirs", activation="torch.nn:Softsign", **settings) as theirs:
        theirs.save()
    self_play = {"eval_opponents": shutil.copytree(theirs.path, tmp_path / "copy")}
    with (
        rollick.Trainer(TIC_TAC_TOE, self_play=self_play, **settings) as ours,
        pytest.raises(UsageError, match="trust"),
    ):
        ours.evaluate(1)
    with rollick.Trainer(TIC_TAC_TOE, out=tmp_path / "ours", self_play=self_play, trust=True, **settings) as ours:
        ours.save()
        assert ours.evaluate(1).episodes == rollick.evaluate(ours.path, episodes=1, trust=True).episodes == 1


def test_a_policy_that_was_trained_under_a_wrapper_of_actions_asks_for_it(tmp_path):
    wrappers = [{"name": "gymnasium.wrappers:RescaleAction", "min_action": 0, "max_action": 1}]
    run = quick_run(tmp_path / "run", "Pendulum-v1", wrappers=wrappers)
    policy = rollick.load(run)
    with pytest.raises(UsageError, match=r"RescaleAction.*wrappers=\[\]"):
        rollick.evaluate(policy, "Pendulum-v1")
    with pytest.raises(UsageError, match="RescaleAction"):
        rollick.record("Pendulum-v1", run, out=tmp_path / "demos")
    scored = rollick.evaluate(run, episodes=1).mean_return
    assert rollick.evaluate(policy, "Pendulum-v1", 1, wrappers=wrappers).mean_return == scored
