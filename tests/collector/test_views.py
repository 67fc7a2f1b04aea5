import json

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium import spaces
from support.models import make_policy, make_seat, stirred
from support.ordered import Convoy, Rover
from support.runs import assert_same
from support.tools import QUICK

import rollick
from rollick.datasets.minari_reader import SEAT_KEY
from rollick.players.make import check_fit

pytestmark = pytest.mark.heavy

BACKWARDS = {"env_kwargs": {"backwards": True}}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    out = tmp_path_factory.mktemp("rover") / "run"
    with rollick.Trainer(Rover, out=out, **QUICK) as trainer:
        trainer.train(16)
        torch.manual_seed(0)
        stirred(trainer.policy)
        trainer.save()
    return out


def by_hand(policy, env):
    observation, info = env.reset(seed=0)
    actions = []
    for _ in range(4):
        actions.append(policy.act(observation, info["action_mask"]))
        observation, *_, info = env.step(actions[-1])
    return [(each["drive"]["throttle"][0], each["drive"]["steer"][0]) for each in actions]


def test_a_policy_scores_the_same_where_nested_keys_and_a_flat_mask_come_in_another_order(run):
    for source in (run, rollick.load(run)):
        assert rollick.evaluate(source, Rover, **BACKWARDS).mean_return == rollick.evaluate(source, Rover).mean_return


def test_a_recording_in_another_order_earns_the_same(run, tmp_path):
    pytest.importorskip("minari")
    first = rollick.record(Rover, run, 2, out=tmp_path / "first")
    assert rollick.record(Rover, run, 2, out=tmp_path / "second", **BACKWARDS).mean_returns == first.mean_returns


def test_init_from_another_order_learns_the_same_and_takes_the_masks_of_its_own_environment(run, tmp_path):
    for name, settings in (("same", {}), ("other", BACKWARDS)):
        with rollick.Trainer(Rover, out=tmp_path / name, init_from=str(run), **QUICK | settings) as trainer:
            trainer.train(16)
        with rollick.Trainer.resume(tmp_path / name, env=Rover) as trainer:
            trainer.train(32)
    same, other = rollick.load(tmp_path / "same"), rollick.load(tmp_path / "other")
    assert_same(same.state_dict(), other.state_dict())
    assert by_hand(other, Rover(backwards=True)) == by_hand(same, Rover())
    observation, info = Rover(backwards=True).reset(seed=0)
    assert other.probabilities(observation, info["action_mask"]).tolist() == info["action_mask"].tolist()


def test_the_export_of_such_a_policy_takes_those_masks_too(run, tmp_path):
    runtime, env = pytest.importorskip("onnxruntime"), Rover(backwards=True)
    with rollick.Trainer(Rover, init_from=str(run), **QUICK | BACKWARDS) as trainer:
        session = runtime.InferenceSession(rollick.export(trainer.policy, tmp_path / "policy.onnx")[0].path)
    feed = {each.name: np.zeros((1, 1), np.float32) for each in session.get_inputs()}
    for seed in range(5):
        mask = env.reset(seed=seed)[1]["action_mask"].astype(np.int8)
        assert session.run(["action.tool", "action.drive.gear"], feed | {"mask": mask[None]}) == [env.tool, env.gear]


def test_seats_in_different_orders_teach_a_shared_policy_what_equal_seats_do():
    weights = []
    for backwards in ([], ["tail"]):
        settings = {"env_kwargs": {"backwards": backwards}, "policies": {"rovers": {"seats": "*"}}}
        with rollick.Trainer(Convoy, **QUICK | settings) as trainer:
            trainer.train(64)
            weights.append(trainer.policy.state_dict())
    assert_same(*weights)


def test_a_clone_reads_each_data_sets_masks_in_that_data_sets_order(run, tmp_path):
    minari = pytest.importorskip("minari")
    for name, settings in (("first", {}), ("same", {}), ("other", BACKWARDS)):
        rollick.record(Rover, run, 3, out=tmp_path / name, seed=int(name == "first"), **settings)
        index = tmp_path / name / "data/metadata.json"  # as if Minari had written it
        index.write_text(json.dumps({k: each for k, each in json.loads(index.read_text()).items() if k != SEAT_KEY}))
    weights = []
    for second in ("same", "other"):
        with rollick.Trainer(None, "bc", dataset=[tmp_path / "first", tmp_path / second], net_arch=[4]) as trainer:
            trainer.train(64)
            weights.append(trainer.policy.state_dict())
    assert_same(*weights)
    for dataset in (tmp_path / "same", minari.MinariDataset(tmp_path / "same/data")):
        with rollick.Trainer(None, "bc", dataset=dataset, net_arch=[4]) as trainer:
            by_hand(trainer.policy, Rover())  # which asserts that each action is legal


def test_a_policy_that_learned_with_masks_does_not_act_without_one(run):
    with pytest.raises(rollick.UsageError, match="Pass the mask"):
        rollick.load(run).act(Rover().reset()[0])


def test_parts_with_other_names_are_refused_by_name(run):
    def buttons(*keys):
        return spaces.Dict([(key, spaces.Discrete(3)) for key in keys])

    with pytest.raises(rollick.UsageError, match=r"jump.*duck"):
        check_fit("it", make_policy(action=buttons("move", "jump")), make_seat(action=buttons("move", "duck")), "here")

    def renamed():
        env = Rover()
        space = spaces.Dict(pace=env.observation_space["speed"], arm=env.observation_space["arm"])
        return gymnasium.wrappers.TransformObservation(env, lambda seen: seen | {"pace": seen["speed"]}, space)

    with pytest.raises(rollick.UsageError, match=r"observes observation\.speed and not observation\.pace"):
        rollick.Trainer(renamed, init_from=str(run), **QUICK)


def test_allowed_actions_are_matched_by_name():
    gears, allowed = {"left": spaces.Discrete(3), "right": spaces.Discrete(3)}, [{"left": 0, "right": 2}]
    policy = make_policy(seat=make_seat(action=spaces.Dict(**gears), allowed=allowed))
    backwards = spaces.Dict(list(gears.items())[::-1])
    check_fit("it", policy, make_seat(action=backwards, allowed=allowed), "here")
    with pytest.raises(rollick.UsageError, match="allowed_actions"):
        check_fit("it", policy, make_seat(action=backwards, allowed=[{"left": 2, "right": 0}]), "here")
