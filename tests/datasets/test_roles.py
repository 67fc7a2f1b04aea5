import pytest

from rollick.datasets.roles import Roles
from rollick.errors import UsageError
from rollick.runs.migrations import upgrade_config


def found(header, **given):
    names = header.split()
    roles = Roles(names, given)
    roles.refuse_doubts("log")
    return {role: " ".join(names[index] for index in indices) for role, indices in roles.columns.items()}


@pytest.mark.parametrize(
    ("header", "obs", "action"),
    [
        ("obs action action_prob action_name next_action note", "obs", "action"),
        ("obs_x obs_y action_steer action_gas action_logp", "obs_x obs_y", "action_steer action_gas"),
        ("state_0 state_1 acts", "state_0 state_1", "acts"),
        ("obs action_probe action_arm", "obs", "action_probe action_arm"),
        ("obs0 state action_id", "obs0", "action_id"),
        ("obs.arm.10 obs.arm.2 obs.id actions", "obs.arm.2 obs.arm.10 obs.id", "actions"),
        ("obs.piece obs.next_piece action", "obs.piece obs.next_piece", "action"),
    ],
)
def test_names_count_by_whole_words(header, obs, action):
    assert found(header) == {"obs": obs, "action": action}


@pytest.mark.parametrize(
    ("header", "following"),
    [
        ("obs_x obs_y next_obs_y next_obs_x", "next_obs_x next_obs_y"),
        ("obs_x obs_x_next obs_y obs_y_next", "obs_x_next obs_y_next"),
        ("obs_x obs_y obs_next_x obs_next_y", "obs_next_x obs_next_y"),
        ("obs_x obs_y new_obs", "new_obs"),
    ],
)
def test_next_observations_are_paired_with_observations(header, following):
    assert found(f"{header} action") == {"obs": "obs_x obs_y", "next_obs": following, "action": "action"}


@pytest.mark.parametrize(
    ("header", "doubtful"),
    [
        ("obs action action_cost", "action_cost"),
        ("obs action_0 action_1 action_delay", "action_delay"),
        ("obs action_steer action_timestamp", "action_timestamp"),
        ("obs_0 obs_1 obs_quality action", "obs_quality"),
        ("obs_0 obstacle action", "obstacle"),
        ("obs_x obs_y obs_next_x action", "obs_next_x"),
        ("obs next_state action", "next_state"),
        ("obs obs2 action", "obs2"),
        ("obs desired_goal action", "desired_goal"),
        ("obs action legal_actions", "legal_actions"),
    ],
)
def test_a_name_that_could_mean_two_things_is_refused_until_it_is_settled(header, doubtful):
    with pytest.raises(UsageError, match=f"whether {doubtful} is part"):
        found(header)
    assert " ".join(found(header, ignore=doubtful).values()).split() == [n for n in header.split() if n != doubtful]


def test_a_run_of_the_first_format_keeps_the_columns_that_it_learned_from():
    stored = {"dataset": ["/data/log.csv"], "dataset_columns": {"reward": "gain"}}
    columns = upgrade_config(stored, 1)["dataset_columns"]
    assert found("obs0 obstacle action action_prob action_mask gain dones", **columns) == {
        "obs": "obs0 obstacle",
        "action": "action action_prob",
        "mask": "action_mask",
        "reward": "gain",
    }
