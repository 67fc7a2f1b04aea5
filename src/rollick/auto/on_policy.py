"""Settings for learning from rollouts."""

from dataclasses import dataclass, replace
from typing import Any

from rollick.auto.situation import DEAR, SLOW, Situation
from rollick.settings import linear

#: Large steps while the gradient is clear, and then smaller ones, which average more of its noise.
_RATES = {0: 3e-3, 50_000: 3e-3, 400_000: 1e-3, 2_000_000: 3e-4, 20_000_000: 1e-4}


@dataclass(frozen=True)
class _Update:
    copies: int = 16
    rows: int = 1024  # of a rollout
    batch: int = 256
    epochs: int = 4
    rate: float = 3e-3  # at most
    lookahead: float = 10  # the steps of reward in an advantage
    activation: str = "relu"


def on_policy(algo: str, situation: Situation) -> dict[str, Any]:
    task, gamma = situation.task, situation.discount(_horizon(situation))
    if algo != "ppo":
        return {"gamma": gamma, "n_envs": situation.copies(1)}
    update = _fitted_to_cost(_update(situation), situation)
    copies = situation.copies(update.copies)
    deciding = copies * (1 if task.turns else task.seats)
    return {
        "gamma": gamma,
        "n_envs": copies,
        "n_steps": max(update.rows // deciding, 8),
        "batch_size": update.batch,
        "n_epochs": update.epochs,
        "gae_lambda": round(1 - 1 / update.lookahead, 3),
        "learning_rate": situation.learning_rate(_RATES, update.rate),
        "desired_kl": 0.02,
        # A constant is normalised to 0, where ReLU layers without a bias have no gradient.
        # And symexp would turn their extrapolation into huge actions.
        "activation": "tanh" if task.blind or not task.bounded else update.activation,
        **({"net_arch": [256, 64]} if task.rivals else {}),
        **_exploration(situation),
    }


def _horizon(situation: Situation) -> int:
    task, length = situation.task, situation.task.horizon or 0
    if _is_errand(situation):
        return min(max((length or task.length or 0) // 5, 20), 100)
    if situation.sees_the_end:
        return 10_000
    if situation.wait:
        return max(2 * length, 100)
    if situation.is_long:
        return length
    if task.pictures != "none":
        return 100
    if _has_many_dials(situation) and length:
        return min(max(length // 5, 5), 100)
    if task.ending == "cut" and 0 < length < 100:
        return max(length, 10)
    return min(max(length // 5, 100), 200)


def _update(situation: Situation) -> _Update:
    task, length = situation.task, situation.task.horizon or 0
    if task.rivals:
        return _Update(copies=64, rows=2048, batch=512, epochs=3, rate=2e-3, lookahead=5)
    if task.pictures == "screen":
        return _Update(copies=8, rate=3e-4, lookahead=20)
    if _is_errand(situation):
        return _Update(rate=2e-3, lookahead=5)
    if _is_arcade(situation):
        return _Update(copies=32, epochs=2, rate=2e-3, lookahead=5)  # a pass through a CNN costs more than a step
    if task.pictures == "board" or situation.is_control:
        return _Update(rows=2048, rate=1e-3, lookahead=20)
    if task.ending == "early" or not length:
        return _Update(activation="tanh")  # which stays bounded in the states that better play is the first to reach
    # Copies begin together, so a rollout that is shorter than their episodes would hold only one phase of them.
    copies = 4 if situation.is_long else 8 if length > 64 else 16
    rows = min(max(length * copies, 1024), 8192)
    update = _Update(copies, rows, batch=512 if rows > 2048 else 256, lookahead=min(max(length / 20, 5), 50))
    if situation.wait:  # a critic cannot tell an action's small effect from its own errors
        return replace(update, lookahead=min(max(length, 5), 200))
    return replace(update, lookahead=max(length / 40, 2), activation="tanh") if _has_many_dials(situation) else update


def _is_errand(situation: Situation) -> bool:
    """A board, and a text that says what to do on it. Unless dawdling costs, the likeliest actions go in circles."""
    task = situation.task
    return task.pictures == "board" and task.sets and task.ending == "early" and not situation.is_game


def _is_arcade(situation: Situation) -> bool:
    """Whether one player scores now and then on a board."""
    task = situation.task
    return task.pictures == "board" and not (task.sparse or task.sets or situation.is_game)


def _has_many_dials(situation: Situation) -> bool:
    """Each action's effect then drowns in the noise of the others, and every step of a return adds more of that."""
    return situation.task.continuous >= 6 and situation.task.ending != "early" and not situation.is_long


def _fitted_to_cost(update: _Update, situation: Situation) -> _Update:
    """Dear steps are learned from sooner, and more often."""
    if situation.cost < (SLOW if situation.task.sets else DEAR) or situation.task.pictures == "screen":
        return update
    rows, copies = (256, 2) if situation.cost >= SLOW else (512, 4)
    return replace(update, copies=copies, rows=rows, batch=rows // 4, epochs=10, rate=min(update.rate, 2e-3))


def _exploration(situation: Situation) -> dict[str, Any]:
    """Advantages are standardised, so an entropy bonus means the same in any units. It ends, to let play sharpen."""
    task, over = situation.task, None if situation.steps is None else max(situation.steps, 2)
    settings: dict[str, Any] = {"log_std_init": -0.5} if task.continuous else {}
    if not task.bounded and not situation.is_game:  # where another seat may have no continuous action
        settings["distribution"] = "symexp"
    if task.rivals:
        # With a small bonus, self-play narrows to a few lines of play and forgets the rest.
        settings["ent_coef"] = linear(0.15, 0.05, over or 4_000_000).to_data()
    elif task.categories and task.pictures != "none":
        settings["ent_coef"] = 0.01
        if _is_arcade(situation):
            # Where a game is nearly deterministic, the policy settles on the first line of play that scores.
            settings["min_entropy"] = 0.4
    elif task.categories and not situation.is_long:
        settings["ent_coef"] = linear(0.01, 0, over or 200_000).to_data()
    return settings
