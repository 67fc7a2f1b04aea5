"""Deep reinforcement learning written in plain PyTorch and replayed at native speed."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rollick.algorithms import Algorithm as Algorithm
    from rollick.algorithms.a2c import A2C as A2C
    from rollick.algorithms.ppo import PPO as PPO
    from rollick.errors import RollickError as RollickError
    from rollick.errors import UsageError as UsageError
    from rollick.policies import Policy as Policy
    from rollick.settings import Part as Part
    from rollick.settings import exponential as exponential
    from rollick.settings import linear as linear
    from rollick.settings import piecewise as piecewise
    from rollick.training.callbacks import Callback as Callback
    from rollick.training.callbacks import Report as Report
    from rollick.training.evaluation import Evaluation as Evaluation
    from rollick.training.evaluation import evaluate as evaluate
    from rollick.training.saved import load as load
    from rollick.training.trainer import Trainer as Trainer

# A name is imported when it is first used, so that `rollick --help` does not wait for PyTorch.
_NAMES = {
    "algorithms": "Algorithm",
    "algorithms.a2c": "A2C",
    "algorithms.dqn": "DQN Rainbow",
    "algorithms.marwil": "BC MARWIL",
    "algorithms.ppo": "PPO",
    "algorithms.sac": "SAC",
    "algorithms.td3": "DDPG TD3",
    "algorithms.trpo": "TRPO",
    "cluster.search": "tune",
    "cluster.trainables": "trainable",
    "errors": "RollickError UsageError",
    "motivation": "Bonus",
    "policies": "Policy",
    "settings": "Part exponential linear piecewise",
    "tools.arena": "arena",
    "tools.export": "export",
    "tools.identify": "AdaptivePlayer Identifier",
    "tools.plots": "plot",
    "tools.record": "record",
    "tools.watch": "watch",
    "training.callbacks": "Callback Report",
    "training.evaluation": "Evaluation evaluate",
    "training.hierarchy": "Goals",
    "training.saved": "load",
    "training.saved_motivation": "load_motivation",
    "training.shaping": "Transitions",
    "training.trainer": "Trainer",
    "training.transfer": "compare_weights",
}
_HOMES = {name: module for module, names in _NAMES.items() for name in names.split()}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'rollick' has no attribute {name!r}")
    return getattr(importlib.import_module(f"rollick.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
