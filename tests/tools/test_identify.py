import numpy as np
import pytest

import rollick
from rollick.errors import UsageError
from rollick.tools.identify import AdaptivePlayer, OpponentIdentifier, mean_returns
from rollick.tools.recording.record import record

HABITS = {"lefty": 0.25, "righty": 0.75}


def games(count, seed):
    """Games of three moves, in which one sees whether the opponent has just gone right."""
    rng = np.random.default_rng(seed)
    return [
        {"obs": np.r_[0.5, rng.random(3) < right][:, None], "action": [0] * 3, "player": "me", "opponent": name}
        for name, right in HABITS.items()
        for _ in range(count)
    ]


def moves(*rights):
    return [np.array([value]) for value in (0.5, *rights)]


class Always:
    def __init__(self, action):
        self.action = action

    def reset(self):
        pass

    def act(self, observation, mask=None):
        return self.action


SMALL = {"memory_size": 8, "net_arch": [], "sequence_length": 4, "batch_size": 128, "engine": "tape"}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    out = tmp_path_factory.mktemp("identifier")
    OpponentIdentifier.train(games(400, 0), out, steps=60_000, learning_rate="linear(0.02, 0)", **SMALL)
    return out


def test_beliefs_come_near_those_of_bayes_rule(folder):
    identifier = OpponentIdentifier(folder)
    evidence = identifier.evidence(moves(1, 0, 1))
    assert identifier.belief([]) == pytest.approx({"lefty": 0.5, "righty": 0.5})
    assert identifier.belief([evidence])["righty"] == pytest.approx(0.75, abs=0.1)
    assert identifier.belief([evidence] * 2)["righty"] == pytest.approx(0.9, abs=0.08)
    assert identifier.identify([moves(1, 0, 1), moves(0, 0, 0)]) == "lefty"


def test_accuracy_on_unseen_games_grows_with_their_number(folder):
    accuracy = OpponentIdentifier(folder).accuracy(games(150, 1), (1, 5))
    assert accuracy[1] == pytest.approx(0.844, abs=0.07)  # the chance that most of three moves follow the habit
    assert accuracy[5] > 0.92


def test_the_player_changes_its_policy_when_its_opponent_changes(folder):
    returns = {"left": {"lefty": 1, "righty": -1}, "right": {"lefty": -1, "righty": 1}}
    player, played = AdaptivePlayer(folder, {"left": Always(0), "right": Always(1)}, returns, games=1), []
    for game in (moves(1, 1, 1), moves(0, 0, 0), moves(1, 1, 1)):
        played.append([player.act(observation) for observation in game[:-1]][-1])
        player.finish(game[-1])
        player.reset()
    assert (played[1:], player.choice) == ([1, 0], "right")
    with pytest.raises(UsageError, match="How other does against lefty is not known"):
        AdaptivePlayer(folder, {"other": Always(0)}, returns)


def test_it_learns_from_recorded_games_and_takes_a_seat_in_new_ones(tmp_path):
    game, opponents, run = "rollick/TicTacToe-v0", ["random", "minimax:2"], tmp_path / "run"
    with rollick.Trainer(game, out=run, n_steps=8, n_envs=1, preset=False) as trainer:
        trainer.train(1)
    known = record(game, run, 8, opponents=opponents, out=tmp_path / "known")
    assert np.mean(list(mean_returns(known)[str(run)].values())) == known.mean_returns[str(run)]
    identifier = OpponentIdentifier.train(known, tmp_path / "identifier", players=str(run), steps=100, **SMALL)
    assert identifier.opponents == sorted(opponents)
    options = {"identifier": tmp_path / "identifier", "policies": [run], "returns": known.path}
    assert (
        record(game, {"name": AdaptivePlayer, **options}, 4, opponents=["random"], out=tmp_path / "new").episodes == 4
    )
    with pytest.raises(UsageError, match="two or more opponents"):
        OpponentIdentifier.train(known, tmp_path / "other", players="random")
