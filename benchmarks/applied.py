"""Small tasks of the kind that people bring, in their own units. Each has a `rule` that a practitioner might use."""

import math
from typing import Any, ClassVar

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary

Outcome = tuple[float, bool]  # a step's reward, and whether the episode truly ended


def numbers(count: int) -> Box:
    return Box(-np.inf, np.inf, (count,), np.float32)


def between(low: Any, high: Any) -> Box:
    return Box(np.array(low, np.float32, ndmin=1), np.array(high, np.float32, ndmin=1))


def clip(value: float, low: float, high: float) -> float:
    return min(max(value, low), high)


class Applied(gymnasium.Env):
    """An episode is cut off after `length` steps. Nothing but playing it tells a learner so."""

    length: ClassVar[int]

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self.time = 0
        self.begin(self.np_random)
        return self.observe(), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        self.time += 1
        reward, ended = self.advance(action, self.np_random)
        return self.observe(), float(reward), ended, self.time >= self.length, {}

    def observe(self) -> Any:
        return np.array(self.readings(), np.float32)

    def begin(self, rng: np.random.Generator) -> None: ...
    def advance(self, action: Any, rng: np.random.Generator) -> Outcome: ...
    def readings(self) -> Any: ...
    def rule(self, observation: Any) -> Any: ...


class Kiln(Applied):
    """Bring a kiln to a set point in kelvin, with a heater in watts whose element lags."""

    length, observation_space, action_space = 120, numbers(3), between(0, 6000)

    def begin(self, rng: np.random.Generator) -> None:
        self.heat, self.target, self.power = rng.uniform(700, 1000), rng.uniform(750, 1100), 2000.0

    def advance(self, action: Any, rng: np.random.Generator) -> Outcome:
        self.power += 0.25 * (float(action[0]) - self.power)
        self.heat += 0.01 * self.power - 0.04 * (self.heat - 293) + rng.normal(0, 1.5)
        return -abs(self.heat - self.target), False

    def readings(self) -> Any:
        return self.heat, self.target, self.power

    def rule(self, observation: Any) -> Any:
        heat, target, power = observation
        hold = 4 * (target - 293)
        return [clip(hold + 60 * (target - heat) - (power - hold), 0, 6000)]


class Battery(Applied):
    """Buy and sell power, in kilowatts, at a price that follows the day. Profit is in millions."""

    length, observation_space, action_space = 96, numbers(4), between(-250, 250)

    def begin(self, rng: np.random.Generator) -> None:
        self.charge, self.shock, self.price = rng.uniform(0, 1000), 0.0, 0.12

    def advance(self, action: Any, rng: np.random.Generator) -> Outcome:
        bought = clip(float(action[0]), -self.charge, 1000 - self.charge)
        profit = -bought * self.price - 0.005 * abs(bought)
        self.charge += bought
        self.shock = 0.7 * self.shock + rng.normal(0, 0.01)
        self.price = 0.12 + 0.06 * math.sin(self.time * math.pi / 12) + self.shock
        return profit * 1e-6, False

    def readings(self) -> Any:
        return self.charge, self.price, math.sin(self.time * math.pi / 12), math.cos(self.time * math.pi / 12)

    def rule(self, observation: Any) -> Any:
        return [250 if observation[1] < 0.08 else -250 if observation[1] > 0.16 else 0]


class Stock(Applied):
    """Order cases of five, which take two days to arrive. Unmet demand is lost, and stock costs to hold."""

    length, observation_space, action_space = 60, numbers(3), Discrete(9)

    def begin(self, rng: np.random.Generator) -> None:
        self.stock, self.coming = int(rng.integers(10, 40)), [15, 15]

    def advance(self, action: Any, rng: np.random.Generator) -> Outcome:
        self.stock += self.coming.pop(0)
        self.coming.append(5 * int(action))
        sold = min(self.stock, rng.poisson(14))
        self.stock = min(self.stock - sold, 150)
        return 900 * sold - 500 * self.coming[1] - 40 * self.stock, False

    def readings(self) -> Any:
        return self.stock, *self.coming

    def rule(self, observation: Any) -> Any:
        return int(clip(round((48 - observation.sum()) / 5), 0, 8))


class Fishery(Applied):
    """Set the fleet's effort for 800 weeks. The stock, in tonnes, takes hundreds of them to recover."""

    length, observation_space, action_space = 800, numbers(1), between(0, 40)

    def begin(self, rng: np.random.Generator) -> None:
        self.fish = rng.uniform(20_000, 60_000)

    def advance(self, action: Any, rng: np.random.Generator) -> Outcome:
        catch = 4e-4 * float(action[0]) * self.fish
        self.fish += 0.008 * self.fish * (1 - self.fish / 100_000) * rng.uniform(0.5, 1.5) - catch
        return catch, False

    def readings(self) -> Any:
        return (self.fish,)

    def rule(self, observation: Any) -> Any:
        return [40 if observation[0] > 45_000 else 0]


class Dosing(Applied):
    """Hold twelve concentrations at their targets, with pumps that range from millilitres to cubic metres."""

    pumps = np.geomspace(0.002, 5000, 12)
    length, observation_space, action_space = 50, numbers(24), between(0 * pumps, pumps)

    def begin(self, rng: np.random.Generator) -> None:
        self.level, self.target = rng.uniform(0.1, 0.9, 12), rng.uniform(0.2, 0.7, 12)

    def advance(self, action: Any, rng: np.random.Generator) -> Outcome:
        self.level += 0.3 * (action / self.pumps - self.level) + rng.normal(0, 0.005, 12)
        return -np.abs(self.level - self.target).sum(), False

    def readings(self) -> Any:
        return np.concatenate([self.level * self.pumps, self.target * self.pumps])

    def rule(self, observation: Any) -> Any:
        return np.clip(2 * observation[12:] - observation[:12], 0, self.pumps)


class Berth(Applied):
    """Bring a barge to rest at a quay some way off, with thrust in newtons. Only arriving is paid."""

    length, observation_space, action_space = 150, numbers(2), between(-4000, 4000)

    def begin(self, rng: np.random.Generator) -> None:
        self.gap, self.speed = rng.uniform(60, 100), 0.0

    def advance(self, action: Any, rng: np.random.Generator) -> Outcome:
        self.speed += float(action[0]) / 20_000 - 0.05 * self.speed
        self.gap = clip(self.gap - self.speed, -40, 140)
        arrived = abs(self.gap) < 5 and abs(self.speed) < 1
        return 500.0 * arrived, arrived

    def readings(self) -> Any:
        return self.gap, self.speed

    def rule(self, observation: Any) -> Any:
        return [clip(200 * observation[0] - 1500 * observation[1], -4000, 4000)]


class Servers(Applied):
    """Send each job to one of six servers of unequal speed, unless its queue is full. Waiting costs."""

    speeds = np.array([4.0, 3.0, 2.0, 1.0, 0.5, 0.5])
    length, action_space = 100, Discrete(6)
    observation_space = Dict(backlog=numbers(7), action_mask=MultiBinary(6))

    def begin(self, rng: np.random.Generator) -> None:
        self.backlog, self.job = np.zeros(6), rng.uniform(2, 14)

    def advance(self, action: Any, rng: np.random.Generator) -> Outcome:
        self.backlog[action] += self.job
        wait = self.backlog[action] / self.speeds[action]
        self.backlog, self.job = np.maximum(self.backlog - self.speeds, 0), rng.uniform(2, 14)
        return -1000 * wait, False

    def observe(self) -> Any:
        mask = self.backlog <= max(self.backlog.min(), 20)
        return {"backlog": np.array([*self.backlog, self.job], np.float32), "action_mask": mask.astype(np.int8)}

    def rule(self, observation: Any) -> Any:
        waits = (observation["backlog"][:6] + observation["backlog"][6]) / self.speeds
        return int(np.where(observation["action_mask"], waits, np.inf).argmin())


class Convoy(Applied):
    """Follow a lorry at 30 metres, with a force in newtons."""

    length, observation_space, action_space = 150, numbers(3), between(-6000, 3000)

    def begin(self, rng: np.random.Generator) -> None:
        self.gap, self.speed, self.lead = rng.uniform(15, 50), rng.uniform(18, 26), rng.uniform(18, 26)

    def advance(self, action: Any, rng: np.random.Generator) -> Outcome:
        force = float(action[0])
        self.speed = max(self.speed + 0.5 * (force - 0.8 * self.speed**2) / 1500, 0)
        self.lead += 0.02 * (22 - self.lead) + rng.normal(0, 0.2)
        self.gap = clip(self.gap + 0.5 * (self.lead - self.speed), 0, 100)
        return -abs(self.gap - 30) - 2e-4 * abs(force), False

    def readings(self) -> Any:
        return self.gap, self.speed, self.lead

    def rule(self, observation: Any) -> Any:
        gap, speed, lead = observation
        return [clip(0.8 * speed**2 + 400 * (gap - 30) + 1400 * (lead - speed), -6000, 3000)]


class Fares(Applied):
    """Price 60 seats, in cents, on each of the 30 days before a departure."""

    prices = np.arange(4000, 20_001, 2000)
    length, observation_space, action_space = 30, numbers(2), Discrete(9)

    def begin(self, rng: np.random.Generator) -> None:
        self.seats = 60

    def advance(self, action: Any, rng: np.random.Generator) -> Outcome:
        price = self.prices[action]
        sold = min(self.seats, rng.poisson(24 * math.exp(-price / 4000)))
        self.seats -= sold
        return price * sold, self.seats == 0 or self.time == 30

    def readings(self) -> Any:
        return self.seats, 30 - self.time

    def rule(self, observation: Any) -> Any:
        seats, days = observation
        return int(np.abs(self.prices - 4000 * math.log(24 * days / seats)).argmin())


class Chiller(Applied):
    """Run up to three compressors to keep a cold store at 277 K, and pay for the power in thousands."""

    length, observation_space, action_space = 200, numbers(2), Discrete(4)

    def begin(self, rng: np.random.Generator) -> None:
        self.inside, self.outside = rng.uniform(274, 284), rng.uniform(285, 305)

    def advance(self, action: Any, rng: np.random.Generator) -> Outcome:
        self.outside += 0.02 * (295 - self.outside) + rng.normal(0, 0.5)
        self.inside += 0.03 * (self.outside - self.inside) - 0.4 * int(action)
        return -1e-3 * (abs(self.inside - 277) + 0.1 * int(action)), False

    def readings(self) -> Any:
        return self.inside, self.outside

    def rule(self, observation: Any) -> Any:
        inside, outside = observation
        return int(clip(round((inside - 277 + 0.03 * (outside - inside)) / 0.4), 0, 3))


class Soil(Applied):
    """Grow a cash crop, a mixed one or clover, for 600 seasons. Only clover restores the soil, and slowly."""

    length, observation_space, action_space = 600, numbers(2), Discrete(3)

    def begin(self, rng: np.random.Generator) -> None:
        self.nitrogen = rng.uniform(40, 80)

    def advance(self, action: Any, rng: np.random.Generator) -> Outcome:
        harvest = (30, 15, 0)[action] * self.nitrogen * rng.uniform(0.8, 1.2)
        self.nitrogen = clip(self.nitrogen + (-0.6, -0.4, 0.7)[action], 0, 200)
        return harvest, self.time == 600

    def readings(self) -> Any:
        return self.nitrogen, self.time

    def rule(self, observation: Any) -> Any:
        return 2 if observation[0] < 150 and observation[1] < 420 else 0


class Adverts(Applied):
    """Spend on ten channels of very unequal size. Each pays less for more, and its yield drifts."""

    sizes = np.geomspace(500, 20_000, 10)
    length, observation_space, action_space = 40, numbers(10), between(0 * sizes, 4 * sizes)

    def begin(self, rng: np.random.Generator) -> None:
        self.yields = rng.uniform(0.5, 1.7, 10)

    def advance(self, action: Any, rng: np.random.Generator) -> Outcome:
        profit = (2 * self.yields * np.sqrt(action * self.sizes) - action).sum()
        self.yields = np.clip(self.yields + rng.normal(0, 0.05, 10), 0.3, 1.9)
        return profit, False

    def readings(self) -> Any:
        return self.yields

    def rule(self, observation: Any) -> Any:
        return observation**2 * self.sizes


class Forklift(Applied):
    """Drive to a pallet in one corner of a yard, and bring it back to the gate. Only the delivery is paid."""

    length, observation_space, action_space = 120, numbers(3), Discrete(4)

    def begin(self, rng: np.random.Generator) -> None:
        self.x, self.y, self.loaded = rng.uniform(0, 10), rng.uniform(0, 10), False

    def advance(self, action: Any, rng: np.random.Generator) -> Outcome:
        self.x = clip(self.x + (3, -3, 0, 0)[action], 0, 40)
        self.y = clip(self.y + (0, 0, 3, -3)[action], 0, 30)
        self.loaded |= self.x > 34 and self.y > 24
        delivered = self.loaded and self.x < 6 and self.y < 6
        return 80.0 * delivered, delivered

    def readings(self) -> Any:
        return self.x, self.y, self.loaded

    def rule(self, observation: Any) -> Any:
        x, _, loaded = observation
        return (1 if x >= 6 else 3) if loaded else (0 if x <= 34 else 2)


class Cargo(Applied):
    """Load a van from twelve parcels, each with its kilograms and its fee, until no more fit."""

    length, action_space = 12, Discrete(12)
    observation_space = Dict(parcels=Box(0, np.inf, (12, 2), np.float32), room=numbers(1), action_mask=MultiBinary(12))

    def begin(self, rng: np.random.Generator) -> None:
        self.parcels, self.room = rng.uniform((20, 100), (200, 900), (12, 2)).astype(np.float32), 500.0

    def advance(self, action: Any, rng: np.random.Generator) -> Outcome:
        weight, fee = self.parcels[action]
        self.room -= float(weight)
        self.parcels[action] = 0
        return fee, not self.fitting().any()

    def fitting(self) -> np.ndarray:
        return (self.parcels[:, 0] > 0) & (self.parcels[:, 0] <= self.room)

    def observe(self) -> Any:
        room = np.array([self.room], np.float32)
        return {"parcels": self.parcels.copy(), "room": room, "action_mask": self.fitting().astype(np.int8)}

    def rule(self, observation: Any) -> Any:
        weight, fee = observation["parcels"].T
        return int((observation["action_mask"] * fee / np.maximum(weight, 1)).argmax())


class Rescaled(gymnasium.Wrapper):
    """The same task in other units. Observations are multiplied and then shifted, and so are actions."""

    def __init__(self, env: Any, rewards: float = 1, observations: float = 1, actions: float = 1) -> None:
        super().__init__(env)
        self.factors = rewards, observations, actions
        if observations != 1:
            self.observation_space = numbers(env.observation_space.shape[0])
        if actions != 1:
            self.action_space = between(
                *(actions * (end + 0.5) for end in (env.action_space.low, env.action_space.high))
            )

    def reset(self, **options: Any) -> tuple[Any, dict[str, Any]]:
        observation, info = self.env.reset(**options)
        return self.shown(observation), info

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        rewards, _, actions = self.factors
        observation, reward, *rest = self.env.step(action if actions == 1 else action / actions - 0.5)
        return self.shown(observation), rewards * reward, *rest

    def shown(self, observation: Any) -> Any:
        factor = self.factors[1]
        return observation if factor == 1 else (factor * (observation + 0.5)).astype(np.float32)
