import numpy as np
import pytest
from support.toy_envs import act, as_saved, play

from rollick.envs import EnvSettings, make_worlds
from rollick.errors import UsageError
from rollick.settings import untrusted

pyspiel = pytest.importorskip("pyspiel")


def test_kuhn_poker_pays_the_better_card_after_a_bet_and_a_call(make):
    worlds, deals = make("openspiel:kuhn_poker"), set()
    assert worlds.perfect_information is False
    for _ in range(60):
        cards = []
        for seat in range(2):
            seen = worlds.observation[seat]["observation.observation"][0]
            cards.append(seen[2:5].argmax())
            assert (seen[5:11].sum(), seen[-2:].argmax()) == (seat, seat)  # the bets so far, and who it is
            act(worlds, 1, 1)
        assert worlds.reward[0].tolist() == ([2, -2] if cards[0] > cards[1] else [-2, 2])
        deals.add(tuple(cards))
    assert len(deals) == 6


def test_simultaneous_moves_are_one_tick(make):
    worlds = make("openspiel:matrix_rps")
    act(worlds, 0, 1)
    assert (worlds.reward.tolist(), worlds.over[0], worlds.perfect_information) == ([[-1, 1]], 1, False)


def test_parameters_come_from_the_name_the_game_or_env_kwargs(make):
    named, loaded = make("openspiel:hex(board_size=5)"), make(pyspiel.load_game("hex(board_size=5)"))
    for worlds in (named, loaded, make("openspiel:hex", env_kwargs={"board_size": 5})):
        assert (worlds.seats[0].action.mask_size, worlds.perfect_information) == (25, True)
        assert worlds.seats[0].pictures == {"observation.observation": "HWC"}


@pytest.mark.parametrize("game", ["leduc_poker(players=3)", "pig", "goofspiel(num_cards=4)", "2048"])
def test_rewards_add_up_to_the_games_returns_and_a_game_is_restored(make, game):
    worlds, total = make(f"openspiel:{game}"), 0
    position = worlds.worlds[0].env.position
    while not worlds.over[0]:
        play(worlds, 1, seed=len(position.history()))
        total = total + worlds.reward[0]
    np.testing.assert_allclose(total, position.returns())
    play(worlds, 2)
    restored = make(f"openspiel:{game}", seed=5, reset=False)
    assert restored.load_state_dict(as_saved(worlds.state_dict())) == []
    assert play(worlds, 20) == play(restored, 20)


@pytest.mark.parametrize(
    ("game", "message"),
    [("kuhn_pokr", "Did you mean 'kuhn_poker'"), ("hex(size=7)", "size"), ("mfg_crowd_modelling", "mean-field")],
)
def test_a_game_that_cannot_be_played_is_explained(make, game, message):
    with pytest.raises(UsageError, match=message):
        make(f"openspiel:{game}")


def test_a_strangers_game_may_not_name_a_file():
    with untrusted("runs/theirs"):
        theirs = EnvSettings(env="openspiel:efg_game(filename=secret)")
    with pytest.raises(UsageError, match="--trust"):
        make_worlds(theirs, 0)


def test_a_case_with_options_is_not_ignored(make):
    with pytest.raises(UsageError, match="no options"):
        make("openspiel:kuhn_poker", cases=[{"deal": 1}])


@pytest.mark.parametrize("settings", [{}, {"max_episode_steps": 3}, {"frame_stack": 2}])
@pytest.mark.parametrize("game", ["leduc_poker(players=3)", "dots_and_boxes", "2048"])
def test_a_bare_game_gives_what_it_gives_through_pettingzoos_interface(make, game, settings):
    wrapper = pytest.importorskip("pettingzoo.utils").BaseWrapper
    bare, wrapped = (make(f"openspiel:{game}", wrappers=each, **settings) for each in ([], [wrapper]))
    assert type(bare.worlds[0]) is not type(wrapped.worlds[0])
    assert play(bare, 150) == play(wrapped, 150)
    assert wrapped.load_state_dict(as_saved(bare.state_dict())) == []
