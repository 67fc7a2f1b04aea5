"""The bonuses of a run, as they are stored in its checkpoints."""

from typing import Any

from rollick.errors import StorageError, UsageError
from rollick.loading.policies import load, with_supplied
from rollick.loading.run import REWARDER, PathLike, open_run, read_checkpoint
from rollick.rewards.intrinsic import Bonus, make_bonuses
from rollick.rewards.settings import RewardSettings
from rollick.runs import Which
from rollick.settings import untrusted


def load_motivation(
    run: PathLike,
    policy: str | None = None,
    *,
    checkpoint: Which | None = None,
    trust: bool = False,
    **supplied: Any,
) -> dict[str, Bonus]:
    """A policy's bonuses by name, with their networks and what they remember. The arguments are those of `load`.

    A bonus that was a Python object in training is passed again, as in `motivation=MyBonus`.
    """
    opened = open_run(run, checkpoint)
    folder, which, name = opened.folder, opened.which, opened.choose_policy(policy)
    part = REWARDER + name
    if part not in opened.part_names:
        raise UsageError(
            f"{folder.path} holds no bonus of {name!r} at checkpoint {which!r}. "
            "It needs a run with a motivation, and another checkpoint than the best, which has only the policy."
        )
    saved = read_checkpoint(folder, which, [part])
    changes = {"motivation": supplied.pop("motivation")} if "motivation" in supplied else {}
    owner = load(folder.path, name, checkpoint=saved.step, trust=trust, **supplied)
    try:
        state = saved.parts[part]
        with untrusted(folder.untrusted_source(trust)):
            settings = RewardSettings(**with_supplied({"motivation": state["motivation"]}, changes))
            bonuses = make_bonuses(settings.bonuses, owner, len(state["lengths"]), seed=0)
        for bonus, reward in zip(bonuses.values(), state["drives"], strict=True):
            bonus.load_state(reward["bonus"])
    except UsageError:
        raise
    except (KeyError, TypeError, ValueError, RuntimeError) as error:
        raise StorageError(f"{saved.path} does not hold bonuses that can be made again: {error!r}") from error
    return bonuses
