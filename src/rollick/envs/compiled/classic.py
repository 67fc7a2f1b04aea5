"""Twins of Gymnasium's classic control tasks, with the same spaces, dynamics, rewards and start distributions."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium import spaces

from rollick.envs.compiled.canvas import BLUE, GOLD, GREEN, GREY, INK, PAPER, RED, Canvas
from rollick.envs.compiled.draws import uniform
from rollick.envs.compiled.env import CompiledEnv, Parameter, World

Four = tuple[float, float, float, float]


def _box(*high: float) -> spaces.Box:
    bound = np.array(high, np.float32)
    return spaces.Box(-bound, bound, dtype=np.float32)


def _positive(default: float) -> Parameter:
    return Parameter(default, low=1e-6)


def _clip(value: float, low: float, high: float) -> float:
    return low if value < low else high if value > high else value


def _wrap(angle: float) -> float:
    """The same angle, from -pi to pi."""
    return angle - 2 * math.pi * np.floor(angle / (2 * math.pi) + 0.5)


# CartPole (Barto, Sutton and Anderson 1983)

_TRACK = 2.4
_FALLEN = math.radians(12)


def cart_pole() -> CompiledEnv:
    return CompiledEnv(
        observation_space=_box(2 * _TRACK, math.inf, 2 * _FALLEN, math.inf),
        action_space=spaces.Discrete(2),
        variables={"motion": (float, 4)},  # position, speed, angle, spin
        parameters={
            "gravity": 9.8,
            "masscart": _positive(1.0),
            "masspole": _positive(0.1),
            "length": _positive(0.5),  # from the hinge to the middle of the pole
            "force_mag": 10.0,
            "tau": _positive(0.02),
            "sutton_barto_reward": Parameter(False, 0, 1),
        },
        reset=_reset_cart,
        step=_step_cart,
        render=_draw_cart,
        render_fps=50,
    )


def _reset_cart(world: World) -> None:
    for index in range(4):
        world.observation[index] = world.motion[index] = uniform(world, -0.05, 0.05)


def _step_cart(world: World, action: int) -> tuple[float, bool]:
    motion = world.motion
    speed, angle, spin = motion[1], motion[2], motion[3]
    sin, cos = math.sin(angle), math.cos(angle)
    mass, moment = world.masscart + world.masspole, world.masspole * world.length
    push = ((world.force_mag if action == 1 else -world.force_mag) + moment * spin * spin * sin) / mass
    tipping = (world.gravity * sin - cos * push) / (world.length * (4 / 3 - world.masspole * cos * cos / mass))
    motion[0] += world.tau * speed
    motion[1] += world.tau * (push - moment * tipping * cos / mass)
    motion[2] += world.tau * spin
    motion[3] += world.tau * tipping
    for index in range(4):
        world.observation[index] = motion[index]
    fallen = abs(motion[0]) > _TRACK or abs(motion[2]) > _FALLEN
    if world.sutton_barto_reward:
        return (-1.0 if fallen else 0.0), fallen
    return 1.0, fallen


def _draw_cart(world: World) -> np.ndarray:
    x, _, angle, _ = world.motion
    canvas = Canvas(-2.8, 2.8, -0.8, 2.0, width=640)
    canvas.line((-_TRACK, -0.27), (_TRACK, -0.27), 0.04, GREY)
    for side in (-1, 1):
        canvas.line((side * _TRACK, -0.27), (side * _TRACK, -0.1), 0.04, RED)
    canvas.box((x, -0.03), (0.56, 0.26), BLUE, rounding=0.05)
    for side in (-1, 1):
        canvas.disc((x + side * 0.17, -0.17), 0.08, INK)
    reach = 2 * world.length
    canvas.line((x, 0.06), (x + reach * math.sin(angle), 0.06 + reach * math.cos(angle)), 0.08, GOLD)
    canvas.disc((x, 0.06), 0.025, INK)
    return canvas.pixels


# Pendulum

_TOP_SPIN = 8.0
_TOP_TORQUE = 2.0


def pendulum() -> CompiledEnv:
    return CompiledEnv(
        observation_space=_box(1, 1, _TOP_SPIN),
        action_space=_box(_TOP_TORQUE),
        variables={"angle": float, "spin": float, "torque": float},
        parameters={"g": 10.0, "m": _positive(1.0), "l": _positive(1.0), "dt": _positive(0.05)},
        reset=_reset_pendulum,
        step=_step_pendulum,
        render=_draw_pendulum,
    )


def _observe_pendulum(world: World) -> None:
    world.observation[0] = math.cos(world.angle)
    world.observation[1] = math.sin(world.angle)
    world.observation[2] = world.spin


def _reset_pendulum(world: World) -> None:
    world.angle = uniform(world, -math.pi, math.pi)
    world.spin = uniform(world, -1.0, 1.0)
    _observe_pendulum(world)


def _step_pendulum(world: World, action: np.ndarray) -> tuple[float, bool]:
    world.torque = _clip(np.float64(action[0]), -_TOP_TORQUE, _TOP_TORQUE)
    cost = _wrap(world.angle) ** 2 + 0.1 * world.spin**2 + 0.001 * world.torque**2
    turning = 3 * world.g / (2 * world.l) * math.sin(world.angle) + 3 / (world.m * world.l**2) * world.torque
    world.spin = _clip(world.spin + turning * world.dt, -_TOP_SPIN, _TOP_SPIN)
    world.angle += world.spin * world.dt
    _observe_pendulum(world)
    return -cost, False


def _draw_pendulum(world: World) -> np.ndarray:
    canvas = Canvas(-1.5, 1.5, -1.5, 1.5)
    tip = (-math.sin(world.angle), math.cos(world.angle))
    canvas.disc((0, 1), 0.19, GREY)
    canvas.disc((0, 1), 0.17, PAPER)
    canvas.line((0, 0), tip, 0.09, BLUE)
    canvas.disc(tip, 0.15, RED)
    canvas.disc((0, 0), 0.07, INK)
    canvas.line((-1, -1.35), (1, -1.35), 0.05, GREY)
    canvas.line((0, -1.35), (-world.torque / _TOP_TORQUE, -1.35), 0.05, GOLD)
    return canvas.pixels


# Acrobot (Sutton 1996), with the equations of Sutton and Barto's book. Links are 1 long, with a moment of inertia of 1.

_ACROBOT_DT = 0.2
_TOP_SPINS = (4 * math.pi, 9 * math.pi)


def acrobot() -> CompiledEnv:
    return CompiledEnv(
        observation_space=_box(1, 1, 1, 1, *_TOP_SPINS),
        action_space=spaces.Discrete(3),
        variables={"motion": (float, 4)},  # the angles at shoulder and elbow, then their spins
        parameters={
            "gravity": 9.8,
            "link_mass_1": _positive(1.0),
            "link_mass_2": _positive(1.0),
            "torque_noise_max": Parameter(0.0, low=0),
        },
        reset=_reset_acrobot,
        step=_step_acrobot,
        render=_draw_acrobot,
        render_fps=15,
    )


def _observe_acrobot(world: World) -> None:
    for joint in range(2):
        world.observation[2 * joint] = math.cos(world.motion[joint])
        world.observation[2 * joint + 1] = math.sin(world.motion[joint])
        world.observation[4 + joint] = world.motion[2 + joint]


def _reset_acrobot(world: World) -> None:
    for index in range(4):
        world.motion[index] = uniform(world, -0.1, 0.1)
    _observe_acrobot(world)


def _acrobot_rates(world: World, motion: Four, torque: float) -> Four:
    shoulder, elbow, shoulder_spin, elbow_spin = motion
    upper, lower = world.link_mass_1, world.link_mass_2
    sin, cos = math.sin(elbow), math.cos(elbow)
    inertia = upper / 4 + lower * (1.25 + cos) + 2
    coupling = lower * (0.25 + cos / 2) + 1
    on_elbow = lower / 2 * world.gravity * math.sin(shoulder + elbow)
    on_shoulder = on_elbow + (upper / 2 + lower) * world.gravity * math.sin(shoulder)
    on_shoulder -= lower * sin * elbow_spin * (elbow_spin / 2 + shoulder_spin)
    drive = torque + coupling / inertia * on_shoulder - lower / 2 * shoulder_spin**2 * sin - on_elbow
    elbow_gain = drive / (lower / 4 + 1 - coupling**2 / inertia)
    return shoulder_spin, elbow_spin, -(coupling * elbow_gain + on_shoulder) / inertia, elbow_gain


def _ahead(motion: Four, rates: Four, time: float) -> Four:
    return (
        motion[0] + time * rates[0],
        motion[1] + time * rates[1],
        motion[2] + time * rates[2],
        motion[3] + time * rates[3],
    )


def _step_acrobot(world: World, action: int) -> tuple[float, bool]:
    torque = action - 1 + uniform(world, -world.torque_noise_max, world.torque_noise_max)
    start = end = (world.motion[0], world.motion[1], world.motion[2], world.motion[3])
    rates = (0.0, 0.0, 0.0, 0.0)
    for lead, weight in ((0.0, 1 / 6), (0.5, 1 / 3), (0.5, 1 / 3), (1.0, 1 / 6)):  # fourth-order Runge-Kutta
        rates = _acrobot_rates(world, _ahead(start, rates, lead * _ACROBOT_DT), torque)
        end = _ahead(end, rates, weight * _ACROBOT_DT)
    for joint in range(2):
        world.motion[joint] = _wrap(end[joint])
        world.motion[2 + joint] = _clip(end[2 + joint], -_TOP_SPINS[joint], _TOP_SPINS[joint])
    _observe_acrobot(world)
    above = -math.cos(end[0]) - math.cos(end[0] + end[1]) > 1
    return (0.0 if above else -1.0), above


def _draw_acrobot(world: World) -> np.ndarray:
    first, second = world.motion[0], world.motion[0] + world.motion[1]
    elbow = (math.sin(first), -math.cos(first))
    hand = (elbow[0] + math.sin(second), elbow[1] - math.cos(second))
    canvas = Canvas(-2.3, 2.3, -2.3, 2.3)
    canvas.line((-2.1, 1), (2.1, 1), 0.025, GREEN)
    canvas.line((0, 0), elbow, 0.16, BLUE)
    canvas.line(elbow, hand, 0.16, GOLD)
    canvas.disc((0, 0), 0.1, INK)
    canvas.disc(elbow, 0.1, RED)
    return canvas.pixels


# MountainCar (Moore 1990)

_LEFT, _RIGHT = -1.2, 0.6
_TOP_SPEED = 0.07


def mountain_car() -> CompiledEnv:
    return _car(spaces.Discrete(3), _step_car, {"force": 0.001, "goal_position": 0.5})


def mountain_car_continuous() -> CompiledEnv:
    return _car(_box(1), _step_continuous_car, {"power": 0.0015, "goal_position": 0.45})


def _car(action_space: spaces.Space[Any], step: Callable[..., Any], parameters: dict[str, float]) -> CompiledEnv:
    low, high = np.array([[_LEFT, -_TOP_SPEED], [_RIGHT, _TOP_SPEED]], np.float32)
    return CompiledEnv(
        observation_space=spaces.Box(low, high, dtype=np.float32),
        action_space=action_space,
        variables={"position": float, "speed": float},
        parameters={"gravity": 0.0025, "goal_velocity": 0.0, **parameters},
        reset=_reset_car,
        step=step,
        render=_draw_car,
    )


def _reset_car(world: World) -> None:
    world.observation[0] = world.position = uniform(world, -0.6, -0.4)


def _drive(world: World, push: float) -> bool:
    """Move the car, and say whether it has arrived."""
    world.speed = _clip(world.speed + push - world.gravity * math.cos(3 * world.position), -_TOP_SPEED, _TOP_SPEED)
    world.position = _clip(world.position + world.speed, _LEFT, _RIGHT)
    if world.position == _LEFT and world.speed < 0:
        world.speed = 0.0
    world.observation[0] = world.position
    world.observation[1] = world.speed
    return world.position >= world.goal_position and world.speed >= world.goal_velocity


def _step_car(world: World, action: int) -> tuple[float, bool]:
    return -1.0, _drive(world, (action - 1) * world.force)


def _step_continuous_car(world: World, action: np.ndarray) -> tuple[float, bool]:
    throttle = np.float64(action[0])
    arrived = _drive(world, _clip(throttle, -1.0, 1.0) * world.power)
    return (100.0 if arrived else 0.0) - 0.1 * throttle**2, arrived


def _hill(x: Any) -> Any:
    return 0.45 * np.sin(3 * x) + 0.55


def _draw_car(world: World) -> np.ndarray:
    canvas = Canvas(_LEFT - 0.1, _RIGHT + 0.1, 0, 1.3, width=640)
    goal, foot = world.goal_position, _hill(world.goal_position)
    canvas.box((goal + 0.05, foot + 0.15), (0.1, 0.06), GOLD)
    canvas.line((goal, foot - 0.02), (goal, foot + 0.18), 0.01, INK)
    canvas.ground(_hill, GREEN)
    slope = math.atan(1.35 * math.cos(3 * world.position))

    def on_car(forward: float, up: float) -> tuple[float, float]:
        sin, cos = math.sin(slope), math.cos(slope)
        return world.position + forward * cos - up * sin, _hill(world.position) + forward * sin + up * cos

    canvas.line(on_car(-0.025, 0.075), on_car(0.01, 0.075), 0.05, BLUE)
    canvas.line(on_car(-0.055, 0.048), on_car(0.055, 0.048), 0.046, RED)
    for axle in (-0.04, 0.04):
        canvas.disc(on_car(axle, 0.02), 0.02, INK)
    return canvas.pixels
