import numpy as np

from rollick.collector.episodes import outcomes, summarize

RETURNS = np.array([[4, 0, 1, 1], [4, 0, 2, 2], [4, 0, 3, 1], [0, 0, 1, 1]])
SIDES = [[0, 1], [2], [3]]


def outcome_of(*seats):
    return outcomes(RETURNS, SIDES, np.isin(np.tile(range(4), (4, 1)), seats))


def test_a_side_is_judged_by_its_mean_against_each_other_side():
    assert outcome_of(0, 1).tolist() == [1, 0, 0, -1]


def test_teammates_share_an_outcome_and_opponents_have_the_opposite_one():
    assert outcome_of(1).tolist() == outcome_of(0).tolist() == (-outcome_of(2, 3)).tolist()


def test_a_game_against_oneself_has_no_outcome():
    assert np.isnan(outcome_of(0, 2, 3)).all()


def test_an_episode_that_reports_no_success_is_a_failure_if_others_report_one():
    unknown = dict.fromkeys(("success", "outcome"), np.full(4, np.nan)) | {"return": np.ones(4), "length": np.ones(4)}
    assert "success_rate" not in summarize(unknown)
    assert summarize(unknown | {"success": np.array([1, np.nan, np.nan, np.nan])})["success_rate"] == 0.25
