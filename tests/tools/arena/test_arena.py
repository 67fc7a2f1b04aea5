import json

import numpy as np
import pytest
from gymnasium import spaces
from support.games import SMALL, TIC_TAC_TOE, Auction, auction, bid, first_legal
from support.runs import command

import rollick
from rollick.errors import UsageError
from rollick.evaluation.histograms import histograms
from rollick.spaces import ActionLayout
from rollick.spaces.names import Names

pytestmark = pytest.mark.filterwarnings("ignore:.*repeated another")
BIDDERS = {str(amount): {"name": bid, "amount": amount} for amount in range(3)}


def record(wins, draws, losses):
    return {"wins": wins, "draws": draws, "losses": losses, "score": (wins + draws / 2) / (wins + draws + losses)}


def test_seats_are_swapped_and_results_and_actions_are_counted():
    # Two players who take the first free square: the one who starts has 0, 2, 4 and 6, a diagonal.
    with pytest.warns(UserWarning, match="8 of 10 games repeated"):
        data = rollick.arena(TIC_TAC_TOE, {"a": first_legal, "b": first_legal}, games=9).to_data()
    assert (data["games"], data["distinct_games"]) == (10, 2)
    for player in data["players"].values():
        assert player["seats"] == {"player_1": record(5, 0, 0), "player_2": record(0, 0, 5)}
        assert list(player["actions"]["action"].values()) == [5] * 7 + [0, 0]
        assert player["elo"] == pytest.approx(1000)


def test_a_game_that_is_repeated_adds_no_evidence():
    few, many = (rollick.arena(Auction, BIDDERS, games=games).ratings for games in (2, 200))
    np.testing.assert_allclose(many, few)
    assert max(many.low) < min(many.high)


def test_a_game_that_comes_up_again_by_chance_counts():
    standings = rollick.arena(Auction, {"high": BIDDERS["2"], "random": "random"}, games=300)
    assert standings.distinct < 60
    assert standings.evidence.sum() == 2 * 300


def test_every_pair_plays_the_same_openings_from_each_side():
    standings = rollick.arena(TIC_TAC_TOE, dict.fromkeys("abc", first_legal), games=20, opening=3)
    a_b, a_c = standings.by_side[0, 1:]
    np.testing.assert_array_equal(a_b, a_c)
    np.testing.assert_array_equal(a_b[0], a_b[1, ::-1])


def test_with_three_seats_each_player_takes_each_alone():
    standings = rollick.arena(Auction, BIDDERS, games=6, env_kwargs={"agents": ["a", "b", "c"]}, n_envs=4)
    players = standings.to_data()["players"]
    assert list(players) == ["2", "1", "0"]
    assert players["1"]["against"]["0"] == record(6, 0, 0) | {"seats": dict.fromkeys("abc", record(1, 0, 0))}
    assert (standings.score("1"), standings.score("1", "2")) == (0.5, 0)


def test_an_opening_varies_the_games_and_is_not_counted_as_the_players_moves():
    data = rollick.arena(Auction, {"a": BIDDERS["0"], "b": BIDDERS["0"]}, games=20, opening=2).to_data()
    assert data["distinct_games"] > 12
    assert data["players"]["a"]["actions"] == {"action": {"0": 20, "1": 0, "2": 0}}
    with pytest.raises(UsageError, match="end within the 3 random opening moves"):
        rollick.arena(Auction, ["random", "random"], opening=3)


def test_a_policy_plays_only_the_seats_that_it_fits():
    game = {"env_kwargs": {"agents": ["big_0", "big_1", "small"]}}
    with auction(**game, engine="eager") as trainer:
        big = trainer.policies["big"]
    players = rollick.arena(Auction, {"big": big, "random": "random"}, games=4, n_envs=1, **game).to_data()["players"]
    assert (list(players["big"]["seats"]), list(players["random"]["seats"])) == (["big_0+big_1"], ["small"])
    with pytest.raises(UsageError, match="a has nobody to play"):
        rollick.arena(Auction, {"a": big, "b": big}, **game)
    with pytest.raises(UsageError, match="a observes"):
        rollick.arena(TIC_TAC_TOE, {"a": big, "b": "random"})


def test_a_player_that_crushes_random_is_shown_up_by_minimax():
    def central(observation, mask):
        return next(column for column in (3, 2, 4, 1, 5, 0, 6) if mask[column])

    standings = rollick.arena("rollick/ConnectFour-v0", {"central": central, "random": "random", "deep": "minimax:4"})
    assert standings.score("central", "random") > 0.85
    assert standings.score("central", "deep") < 0.15


def test_continuous_actions_are_counted_in_ranges():
    counted = histograms(ActionLayout(spaces.Box(0, 10, (1,))), np.array([[0.5], [0.7], [10]]), Names())
    assert {label: count for label, count in counted["action[0]"].items() if count} == {"0 to 1": 2, "9 to 10": 1}


class Lopsided(Auction):
    def action_space(self, agent):
        return spaces.Discrete(3 if agent == "left" else 5)


def test_a_player_in_seats_with_different_actions_has_a_histogram_for_each():
    assert rollick.arena(Lopsided, {"a": BIDDERS["2"], "b": "random"}, games=2).actions["a"] == {
        "left action": {"0": 0, "1": 0, "2": 3},
        "right action": {"0": 0, "1": 0, "2": 3, "3": 0, "4": 0},
    }


def test_the_command_ranks_minimax_by_depth_as_a_table_or_json():
    arguments = ("arena", "rollick/ConnectFour-v0", "random", "minimax:4", "minimax:2", "env_kwargs.columns=6")
    code, out, _ = command(*arguments, "--json", "--opening", 2)
    players = json.loads(out)["players"]
    assert (code, list(players)) == (0, ["minimax:4", "minimax:2", "random"])
    assert players["minimax:2"]["elo_low"] > players["random"]["elo_high"]
    assert len(players["random"]["actions"]["action"]) == 6
    code, out, _ = command(*arguments, "--games", 10)
    assert all(heading in out for heading in ("95% interval", "as player_1", "W-D-L against", "% of action"))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((TIC_TAC_TOE, "random"), "two players"),
        ((TIC_TAC_TOE, "random", "minimax:1", "--games", 0), "games"),
        (("rollick/CartPole-v1", "random", "random"), "rollick evaluate"),
    ],
)
def test_bad_arguments_are_one_line(arguments, message):
    code, _, err = command("arena", *arguments)
    assert (code, err.count("\n")) == (2, 1)
    assert message in err


def test_the_callback_rates_the_learner_and_leaves_training_as_it_was():
    rating = {"name": "arena", "players": ["minimax:9"], "every": 100, "games": 4, "deterministic": False}
    weights = []
    for callbacks in ([], [rating]):
        with rollick.Trainer(TIC_TAC_TOE, callbacks=callbacks, **SMALL | {"engine": "eager"}) as trainer:
            metrics = trainer.train(200).metrics
            weights.append(trainer.policy.state_dict())
    assert rollick.compare_weights(*weights) == {}
    assert metrics["arena/score/minimax:9"] <= 0.5
    assert metrics["arena/elo_low"] < metrics["arena/elo"] <= 1000
