"""Positions of games that are played in Python, OpenSpiel's or PettingZoo's, as copies of their objects."""

import dataclasses
import pickle
import sys
from abc import abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np

from rollick.envs.adapters.masks import asker, find_mask
from rollick.envs.construction.chance import Generators
from rollick.envs.construction.factory import kind_of
from rollick.envs.construction.global_random import GlobalRandom
from rollick.envs.construction.snapshot import Snapshot
from rollick.envs.construction.traits import hides_nothing
from rollick.envs.layers import core_of, is_familiar_throughout
from rollick.envs.simulator import LONGEST_PLAY_OUT, OVER, Simulator, refuse_hidden
from rollick.envs.values import as_reward
from rollick.errors import UsageError
from rollick.spaces import MASK, Seat
from rollick.spaces.layout import MASK_KEY


def simulator_of(game: Any, seat: Seat, n_rows: int, n_slots: int) -> Simulator:
    """For a live game in a user's hands, as world 0: a PettingZoo game of turns, or one of OpenSpiel's states."""
    if hasattr(game, "get_game"):
        from rollick.envs.construction.openspiel import wrap

        position, game = game, wrap(game.get_game())
        game.position = position
    name = type(core_of(game)).__name__
    refuse_hidden(name, hides_nothing(game) is not False)
    compiled, core = sys.modules.get("rollick.envs.compiled.one_world"), core_of(game)
    if compiled and isinstance(core, compiled.OneWorld) and is_familiar_throughout(game):
        from rollick.envs.compiled.simulator import CompiledSimulator

        return CompiledSimulator(core.definition, core.records, n_rows, n_slots)
    return simulator_for(name, lambda _: game, seat, n_rows, n_slots)


def simulator_for(name: str, game_of: Callable[[int], Any], seat: Seat, n_rows: int, n_slots: int) -> Simulator:
    """`game_of` gives a world's game as it is now."""
    game, seat = game_of(0), dataclasses.replace(seat, state=None)
    if kind_of(game, name) != "aec":
        raise UsageError(f"Search needs a game of turns, which {name} is not. Play without search.")
    spiel = sys.modules.get("rollick.envs.construction.openspiel")
    if spiel and isinstance(game, spiel.SpielGame):
        return _SpielSimulator(name, game_of, seat, n_rows, n_slots)
    return _AECSimulator(name, game_of, seat, n_rows, n_slots)


class _PythonSimulator(Simulator):
    """A position is an object that is never changed once it has a slot."""

    def __init__(self, name: str, game_of: Callable[[int], Any], seat: Seat, n_rows: int, n_slots: int) -> None:
        self._game_of, self._agents = game_of, list(game_of(0).possible_agents)
        super().__init__(name, seat, len(self._agents), n_rows, n_slots)
        self._positions: list[Any] = [None] * n_slots

    @abstractmethod
    def _position(self, game: Any) -> Any:
        """A copy of a real game's."""

    @abstractmethod
    def _after(self, position: Any, move: int | None, seed: int) -> tuple[Any, np.ndarray, bool]:
        """A copy after a move, or for None after random ones to the end; the rewards; and whether chance was drawn."""

    @abstractmethod
    def _view(self, position: Any) -> tuple[int, Any, Any]:
        """The seat to move or OVER, its observation, and its mask."""

    @abstractmethod
    def seen_by(self, slot: int, seat: int) -> Any:
        """A position as any seat observes it, on turn or not."""

    def copy(self, worlds: np.ndarray, slots: np.ndarray) -> None:
        for row in np.flatnonzero((slots >= 0) & (worlds >= 0)).tolist():
            self._keep(row, slots[row], self._position(self._game_of(int(worlds[row]))))

    def step(self, slots: np.ndarray, moves: np.ndarray, targets: np.ndarray, seeds: np.ndarray) -> None:
        for row in np.flatnonzero((slots >= 0) & (targets >= 0)).tolist():
            after = self._after(self._positions[slots[row]], int(moves[row]), int(seeds[row]) % 2**63)
            position, self.reward[row], self.by_chance[row] = after
            self._keep(row, targets[row], position)

    def play_out(self, slots: np.ndarray, seeds: np.ndarray) -> np.ndarray:
        returns = np.zeros((self.n_rows, self.n_seats))
        for row in np.flatnonzero(slots >= 0).tolist():
            returns[row] = self._after(self._positions[slots[row]], None, int(seeds[row]) % 2**63)[1]
        return returns

    def _keep(self, row: int, slot: int, position: Any) -> None:
        self._positions[slot] = position
        self.turn[row], observation, mask = self._view(position)
        if self.turn[row] != OVER:
            for leaf in self.seat.observation.leaves:
                self.observation[leaf.key][row] = leaf.fit(leaf.read(observation))
            if self.seat.masked:
                self.observation[MASK][row] = mask
                self.seat.forbid_absent({key: column[row] for key, column in self.observation.items()})


class _SpielSimulator(_PythonSimulator):
    def __init__(self, name: str, game_of: Callable[[int], Any], seat: Seat, n_rows: int, n_slots: int) -> None:
        from rollick.envs.construction import openspiel

        if game_of(0).draws_itself:
            raise UsageError(f"{name} draws its chance where search cannot draw it anew. Play without search.")
        super().__init__(name, game_of, seat, n_rows, n_slots)
        self._spiel, self._observer = openspiel, game_of(0).observer

    def _position(self, game: Any) -> Any:
        return game.position.clone()

    def seen_by(self, slot: int, seat: int) -> Any:
        return self._observer(self._positions[slot], seat)

    def _after(self, position: Any, move: int | None, seed: int) -> tuple[Any, np.ndarray, bool]:
        after = position.clone()
        if move is not None:
            after.apply_action(move)
        by_chance = after.is_chance_node()
        if by_chance or move is None:
            random = np.random.default_rng(seed)
            self._spiel.play_chance(after, random)
            while move is None and (legal := after.legal_actions()):
                after.apply_action(legal[int(random.random() * len(legal))])
                self._spiel.play_chance(after, random)
        return after, np.subtract(after.returns(), position.returns()), by_chance

    def _view(self, position: Any) -> tuple[int, Any, Any]:
        if position.is_terminal():
            return OVER, None, None
        observation = self._observer(position, position.current_player())
        return position.current_player(), observation, observation[MASK_KEY]


class _AECSimulator(_PythonSimulator):
    """Every generator that a copy holds, and the global ones, are seeded anew for each move."""

    def __init__(self, name: str, game_of: Callable[[int], Any], seat: Seat, n_rows: int, n_slots: int) -> None:
        super().__init__(name, game_of, seat, n_rows, n_slots)
        self._place: Any = None
        self._trusted = False

    def _position(self, game: Any) -> Any:
        try:
            position = Snapshot(game).copy()
        except Exception as error:
            raise UsageError(
                f"Search needs copies of {self.name}, which cannot be copied ({error}). Play without search, or write "
                "its rules as a compiled game."
            ) from error
        if not self._trusted and self._turn(game) != OVER:
            self._check_copy(game, position)
        return position

    def seen_by(self, slot: int, seat: int) -> Any:
        return self._positions[slot].observe(self._agents[seat])

    def _check_copy(self, game: Any, position: Any) -> None:
        def look(each: Any) -> bytes:
            turn, observation, mask = self._view(each)
            leaves = self.seat.observation.leaves
            return pickle.dumps(
                [turn, mask.tolist(), *(np.asarray(leaf.read(observation)).tolist() for leaf in leaves)]
            )

        before = look(game)
        is_alike = look(position) == before
        self._after(position, int(self._view(position)[2].argmax()), 0)
        if not is_alike or self._turn(game) == OVER or look(game) != before:
            raise UsageError(
                f"Search needs copies of {self.name}, but a copy differs from the game or shares its state. Keep all "
                "state in the game's own attributes, or play without search."
            )
        self._trusted = True

    def _after(self, position: Any, move: int | None, seed: int) -> tuple[Any, np.ndarray, bool]:
        game, streams, returns = Snapshot(position).copy(), GlobalRandom(), np.zeros(self.n_seats)
        generators, random = Generators(game, by_chance=True), np.random.default_rng(seed)
        generators.seed(seed)
        streams.call(streams.seed, seed % 2**32)
        untouched = generators.fingerprint()

        def play() -> None:
            for _ in range(LONGEST_PLAY_OUT if move is None else 1):
                if self._turn(game) == OVER:
                    return
                chosen = random.choice(np.flatnonzero(self._view(game)[2])) if move is None else move
                game.step(self.first_move + int(chosen))
                returns[:] += [as_reward(game.rewards.get(agent, 0.0)) for agent in self._agents]
                for _ in self._agents:
                    agent = game.agent_selection
                    if self._turn(game) != OVER and (game.terminations[agent] or game.truncations[agent]):
                        game.step(None)

        streams.call(play)
        return game, returns, streams.drawn_from or generators.fingerprint() != untouched

    def _turn(self, game: Any) -> int:
        if all(game.terminations[agent] or game.truncations[agent] for agent in game.agents):
            return OVER
        return self._agents.index(game.agent_selection)

    def _view(self, position: Any) -> tuple[int, Any, Any]:
        if (turn := self._turn(position)) == OVER:
            return OVER, None, None
        agent, action = self._agents[turn], self.seat.action
        observation, info = position.observe(agent), position.infos.get(agent) or {}
        if not self.seat.masked:
            return turn, observation, np.ones(action.mask_size)
        spaces = position.observation_space(agent), action.space
        self._place = place = self._place or find_mask(*spaces, info, lambda name: asker(position, name, agent)())
        if place is None:
            raise UsageError(f"A copy of the game gives no mask for {agent}, although the game itself does.")
        if place.where == "attribute":
            return turn, observation, place.read(asker(position, place.name, agent)(), action)
        return turn, observation, place.read((info if place.where == "info" else observation)[place.name], action)
