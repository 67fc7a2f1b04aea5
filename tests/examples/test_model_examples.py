import runpy
from pathlib import Path

EXAMPLES = Path(__file__).parents[2] / "examples"


def score(name):
    return runpy.run_path(str(EXAMPLES / name))["main"]()


def test_the_bee_learns_to_fly_to_the_nearest_flower():
    assert score("own_encoder.py") > 20  # flying straight at it gives 36, and any fixed course about 0


def test_the_gardener_learns_which_tool_to_use_where():
    assert score("spatial_actions.py") > 8  # of 10; choosing among the legal actions at random gives 0.8


def test_twenty_bits_are_flipped_by_hindsight():
    assert score("reach_a_goal.py") > 0.9  # random play matches about one goal in 50,000


def test_sac_remembers_how_fast_the_puck_slides():
    assert score("remember_the_speed.py") > -6  # a push that goes by the place alone cannot brake


def test_the_courier_earns_nearly_all_that_its_fuel_allows():
    earned, fuel = score("keep_a_limit.py")
    # At best the speed is proportional to the pay, which earns sqrt(20 * fuel / 3). One speed earns 87% of that.
    assert 1.8 < fuel <= 3 and earned > 0.95 * (20 * fuel / 3) ** 0.5
