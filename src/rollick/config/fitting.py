"""What the automatic choice is told about a run: its budget, and the algorithms that the given settings allow."""

from collections.abc import Mapping
from typing import Any

from rollick.algorithms import algorithm_class, algorithm_name
from rollick.auto import Choice, Task, choose
from rollick.config.run import RunSettings
from rollick.errors import UsageError
from rollick.settings import Part

AUTO = "auto"

#: The algorithms that have settings chosen for them. Where nothing else decides, the first is taken.
ADAPTIVE = ("ppo", "sac", "dqn", "td3", "trpo", "a2c", "rainbow", "ddpg", "mmd", "klent", "alphazero")
_ON_POLICY = ("ppo", "trpo", "a2c", "mmd")
_FROM_ROLLOUTS = (*_ON_POLICY, "klent", "alphazero")
#: Off-policy algorithms have these too, but mean other things by them: a rollout of 2,048 is no 2,048-step return.
_MEANT_ON_POLICY = {"n_steps", "ent_coef"}
#: The algorithms that can take all of another's weights.
_HEIRS = {
    **dict.fromkeys((*_ON_POLICY, "bc", "marwil", "iql"), _ON_POLICY),
    **dict.fromkeys(("dqn", "rainbow"), ("dqn", "rainbow")),
    **dict.fromkeys(("td3", "ddpg"), ("td3", "ddpg")),
    **{name: (name,) for name in ("sac", "klent", "alphazero")},
}


def allowed_algorithms(given: Mapping[str, Any], source: type | None) -> list[str]:
    """Those that have every given setting, and take the weights of a `source` algorithm. The first needs no task."""
    if given.get("dataset"):
        return [name for name in ("bc", "marwil", "iql") if _has_all(name, given)] or ["bc"]
    names = given.keys() - RunSettings.model_fields.keys()
    allowed = [name for name in ADAPTIVE if _has_all(name, given)] if names else list(ADAPTIVE)
    if not allowed:
        owners = {name: [each for each in ADAPTIVE if _has_all(each, {name: None})] for name in sorted(names)}
        if all(owners.values()):
            some = [f"{name} ({', '.join(each)})" for name, each in owners.items() if len(each) < len(ADAPTIVE)]
            raise UsageError(f"No algorithm has all of these settings: {', '.join(some)}. Keep those of one.")
        # The one that knows the most of them has the best hint for the unknown one.
        return [max(ADAPTIVE, key=lambda each: sum(each in found for found in owners.values()))]
    if source is not None:
        allowed = [name for name in allowed if name in _HEIRS.get(algorithm_name(source) or "", _ON_POLICY)] or allowed
    if "ent_coef" in given.keys() - _decided(given).keys():
        return ["sac"]  # which alone learns it
    return [name for name in allowed if name in _FROM_ROLLOUTS and names & _MEANT_ON_POLICY] or allowed


def choice_for(run: RunSettings, algorithms: list[str], given: Mapping[str, Any], named: bool) -> Choice | None:
    """None until the task is known."""
    if run.task is None:
        return None
    steps = run.steps
    if steps is None and run.episodes is not None:
        steps = run.episodes * (run.task.horizon or run.task.length or 1000)
    return choose(run.task, steps, algorithms, _decided(given), named=named)


def late_changes(task: Task, algo: str, given: Mapping[str, Any], steps: int) -> dict[str, Any]:
    """What can still follow a budget that comes once the learner is made: its warm-up, and its reuse of a step."""
    made, wanted = (choose(task, each, [algo], _decided(given), named=True).settings for each in (None, steps))
    changes = {}
    if "n_epochs" in made:
        changes["n_epochs"] = wanted["n_epochs"]
    if "gradient_steps" in made:
        changes["gradient_steps"] = max(wanted["gradient_steps"] * made["train_freq"] // wanted["train_freq"], 1)
    if made.get("learning_starts", 0) > steps // 2:
        changes["learning_starts"] = wanted["learning_starts"]
    return {name: value for name, value in changes.items() if value != made[name]}


def _decided(given: Mapping[str, Any]) -> dict[str, Any]:
    """Without the settings that are only told to be automatic."""
    return {name: value for name, value in given.items() if not (isinstance(value, str) and value.lower() == AUTO)}


def _has_all(name: str, given: Mapping[str, Any]) -> bool:
    fields = algorithm_class(Part(name)).model_fields
    return all(key in fields or key in RunSettings.model_fields for key in given)
