"""Search trees for a batch of games, grown in compiled code by one position each in every round.

Returns are kept for each seat, so a seat may move twice running and there may be any number of them. A move that
draws on chance is played anew at every visit, and has a child for each outcome that has come up.
"""

import functools
import math
from typing import Any

import numpy as np

from rollick.capacity import require_memory
from rollick.envs.simulator import OVER, Simulator
from rollick.native import Kernel, Records, at, helper, next_bits, record, record_at
from rollick.spaces import MASK

#: How many of a root's moves Gumbel search considers, and the constants of its sigma (Danihelka et al. 2022, eq. 8).
CONSIDERED = 16
_C_VISIT, _C_SCALE = 50.0, 0.1
_EXPLORATION = math.sqrt(2)
# The share of a prior that is spread evenly, so that a long search also tries what the network rules out.
_EVEN_SHARE = 0.1
_NONE = -1

_FOREST = record(
    "count simulations n_nodes n_moves n_seats uct trees nodes edges rewards schedule noise improved returns "
    "log_priors slots moves targets seeds turn reward by_chance mask outcome logits values",
    "discount",
)
# `at` is where a simulation that is under way stands, and `reach` the largest return in size.
_TREE = record("size finished at stream", "reach")
# `sibling` is the next outcome of the same move.
_NODE = record("turn parent move sibling outcome visits legal", "value total")
# An illegal move has no prior. `total` sums the returns of the seat that makes it.
_EDGE = record("child visits by_chance", "prior total")


@helper
def _node(forest: Any, slot: int) -> Any:
    return record_at(forest.nodes, _NODE, slot)


@helper
def _edge(forest: Any, slot: int, move: int) -> Any:
    return record_at(forest.edges, _EDGE, slot * forest.n_moves + move)


@helper
def _improve(forest: Any, row: int, scores: Any) -> None:
    """Write log prior + sigma(q) for each of a root's moves. One that is untried gets the mixed value (eq. 33)."""
    slot = row * forest.n_nodes
    node, priors, expected = _node(forest, slot), 0.0, 0.0
    low, high, most, tried = math.inf, -math.inf, 0, 0
    for move in range(forest.n_moves):
        edge = _edge(forest, slot, move)
        if edge.visits:
            q = edge.total / edge.visits
            priors, expected = priors + edge.prior, expected + edge.prior * q
            low, high, most, tried = min(low, q), max(high, q), max(most, edge.visits), tried + 1
    mixed = (node.value + node.visits * expected / priors) / (1 + node.visits) if tried else node.value
    if tried < node.legal:
        low, high = min(low, mixed), max(high, mixed)
    gain = (_C_VISIT + most) * _C_SCALE / max(high - low, 1e-8)
    for move in range(forest.n_moves):
        edge = _edge(forest, slot, move)
        q = edge.total / edge.visits if edge.visits else mixed
        scores[move] = at(forest.log_priors, np.float64)[row * forest.n_moves + move] + gain * (q - low)


@helper
def _softmax(scores: Any, count: int) -> None:
    largest, total = -math.inf, 0.0
    for index in range(count):
        largest = max(largest, scores[index])
    for index in range(count):
        scores[index] = math.exp(scores[index] - largest)
        total += scores[index]
    for index in range(count):
        scores[index] /= total


@helper
def _best_at_root(forest: Any, row: int, visits: int) -> int:
    """Of the moves with this many visits, the best by Gumbel noise + log prior + sigma(q)."""
    root, scores = row * forest.n_nodes, at(forest.improved + 8 * row * forest.n_moves, np.float64)
    _improve(forest, row, scores)
    best, highest = 0, -math.inf
    for move in range(forest.n_moves):
        score = scores[move] + at(forest.noise, np.float64)[row * forest.n_moves + move]
        if _edge(forest, root, move).visits == visits and score > highest:
            best, highest = move, score
    return best


@helper
def _select(forest: Any, row: int, slot: int) -> int:
    """UCT, or else sequential halving at the root and PUCT below it.

    Gumbel's own rule below the root grows greedy with the visits, and so would never find what the network misjudges.
    """
    node = _node(forest, slot)
    if node.parent == _NONE and not forest.uct:
        stage = min(node.legal, CONSIDERED) * forest.simulations + node.visits
        return _best_at_root(forest, row, at(forest.schedule, np.int64)[stage])
    width = _EXPLORATION * max(record_at(forest.trees, _TREE, row).reach, 1e-30)
    best, highest, untried = 0, -math.inf, (node.value + node.total) / (1 + node.visits)
    for move in range(forest.n_moves):
        edge = _edge(forest, slot, move)
        q = edge.total / edge.visits if edge.visits else untried
        if not forest.uct:
            score = q + width * edge.prior * math.sqrt(1 + node.visits) / (1 + edge.visits)
        elif edge.visits:
            score = q + width * math.sqrt(math.log(node.visits) / edge.visits)
        else:
            score = 1e100 * edge.prior
        if edge.prior and score > highest:
            best, highest = move, score
    return best


@helper
def _back_up(forest: Any, row: int, slot: int) -> None:
    """End a simulation at this node, whose worth to each seat is `values` unless the game is over."""
    tree, node, returns = record_at(forest.trees, _TREE, row), _node(forest, slot), at(forest.returns, np.float64)
    for seat in range(forest.n_seats):
        returns[seat] = 0.0 if node.turn == OVER else at(forest.values, np.float64)[row * forest.n_seats + seat]
    while node.parent != _NONE:
        for seat in range(forest.n_seats):
            reward = at(forest.rewards, np.float64)[slot * forest.n_seats + seat]
            returns[seat] = reward + forest.discount * returns[seat]
        edge, slot = _edge(forest, node.parent, node.move), node.parent
        node = _node(forest, slot)
        edge.total += returns[node.turn]
        edge.visits += 1
        node.total += returns[node.turn]
        node.visits += 1
        tree.reach = max(tree.reach, abs(returns[node.turn]))
    tree.finished += 1
    tree.at = slot


@helper
def _add(forest: Any, row: int, parent: int, move: int) -> int:
    """A node for the position that the simulator shows in this row."""
    tree = record_at(forest.trees, _TREE, row)
    slot = row * forest.n_nodes + tree.size
    tree.size += 1
    node = _node(forest, slot)
    node.turn, node.parent, node.move = at(forest.turn, np.int64)[row], parent, move
    node.outcome, node.visits, node.legal, node.total = at(forest.outcome, np.int64)[row], 0, 0, 0.0
    shares = at(forest.improved + 8 * row * forest.n_moves, np.float64)
    node.value = at(forest.values, np.float64)[row * forest.n_seats + max(node.turn, 0)]
    for seat in range(forest.n_seats):
        reward = at(forest.reward, np.float64)[row * forest.n_seats + seat]
        at(forest.rewards, np.float64)[slot * forest.n_seats + seat] = reward
    for index in range(forest.n_moves):
        edge, cell = _edge(forest, slot, index), row * forest.n_moves + index
        legal = not forest.mask or at(forest.mask, np.uint8)[cell] != 0
        edge.child, edge.visits, edge.by_chance, edge.total, edge.prior = _NONE, 0, 0, 0.0, legal
        shares[index] = at(forest.logits, np.float32)[cell] if legal else -math.inf
        node.legal += legal
    _softmax(shares, forest.n_moves)
    for index in range(forest.n_moves):
        edge = _edge(forest, slot, index)
        edge.prior = (1 - _EVEN_SHARE) * shares[index] + _EVEN_SHARE / node.legal if edge.prior else 0.0
    return slot


@Kernel
def _plant(context: int) -> int:
    forest = record_at(context, _FOREST, 0)
    for row in range(forest.count):
        tree = record_at(forest.trees, _TREE, row)
        tree.size, tree.finished, tree.reach = 0, 0, 0.0
        tree.at = _add(forest, row, _NONE, _NONE)
        for move in range(forest.n_moves):
            prior = _edge(forest, tree.at, move).prior
            at(forest.log_priors, np.float64)[row * forest.n_moves + move] = math.log(prior) if prior else -math.inf
    return 0


@Kernel
def _descend(context: int) -> int:
    """Go down each tree to a move that the simulator must play. Returns how many trees have one."""
    forest, waiting = record_at(context, _FOREST, 0), 0
    for row in range(forest.count):
        tree = record_at(forest.trees, _TREE, row)
        at(forest.slots, np.int64)[row] = at(forest.targets, np.int64)[row] = _NONE
        while tree.finished < forest.simulations:
            if _node(forest, tree.at).turn == OVER:
                _back_up(forest, row, tree.at)
                continue
            move = _select(forest, row, tree.at)
            edge = _edge(forest, tree.at, move)
            if edge.child != _NONE and not edge.by_chance:
                tree.at = edge.child
                continue
            at(forest.slots, np.int64)[row], at(forest.moves, np.int64)[row] = tree.at, move
            at(forest.targets, np.int64)[row] = row * forest.n_nodes + tree.size
            at(forest.seeds, np.int64)[row] = next_bits(tree.stream)
            waiting += 1
            break
    return waiting


@Kernel
def _expand(context: int) -> int:
    """Take in where each move led. From an outcome that is known already, the simulation goes on in the next round."""
    forest = record_at(context, _FOREST, 0)
    for row in range(forest.count):
        parent, move = at(forest.slots, np.int64)[row], at(forest.moves, np.int64)[row]
        if parent == _NONE:
            continue
        edge = _edge(forest, parent, move)
        edge.by_chance = at(forest.by_chance, np.uint8)[row]
        child = edge.child
        while child != _NONE and _node(forest, child).outcome != at(forest.outcome, np.int64)[row]:
            child = _node(forest, child).sibling
        if child == _NONE:
            child = _add(forest, row, parent, move)
            _node(forest, child).sibling, edge.child = edge.child, child
            _back_up(forest, row, child)
        else:
            record_at(forest.trees, _TREE, row).at = child
    return 0


@Kernel
def _conclude(context: int) -> int:
    """Write each tree's move, which is among the most visited, and its improved policy."""
    forest = record_at(context, _FOREST, 0)
    for row in range(forest.count):
        most = 0
        for move in range(forest.n_moves):
            most = max(most, _edge(forest, row * forest.n_nodes, move).visits)
        at(forest.moves, np.int64)[row] = _best_at_root(forest, row, most)
        _softmax(at(forest.improved + 8 * row * forest.n_moves, np.float64), forest.n_moves)
    return 0


@functools.lru_cache(4)
def halving_schedule(simulations: int) -> np.ndarray:
    """For each number of moves, how many visits a move must have to get each simulation. [CONSIDERED + 1, n]"""
    schedule = np.tile(np.arange(simulations), (CONSIDERED + 1, 1))
    for moves in range(2, CONSIDERED + 1):
        phases, survivors, visits, wanted = math.ceil(math.log2(moves)), moves, 0, list[int]()
        while len(wanted) < simulations:
            each = max(1, simulations // (phases * survivors))
            wanted += np.arange(visits, visits + each).repeat(survivors).tolist()
            visits, survivors = visits + each, max(2, survivors // 2)
        schedule[moves] = wanted[:simulations]
    return schedule


class Forest:
    """A tree for each row of a simulator. The caller judges each position that it shows, in `logits` and `values`."""

    def __init__(self, simulator: Simulator, discount: float, uct: bool) -> None:
        n_rows, n_slots, n_seats = simulator.n_rows, simulator.n_slots, simulator.n_seats
        n_moves = simulator.seat.action.mask_size
        require_memory(n_slots * n_moves * _EDGE.itemsize, f"A search of {n_slots // n_rows - 1:,} simulations")
        self.roots = np.arange(n_rows) * (n_slots // n_rows)
        self.slots, self.moves, self.targets, self.seeds, self.outcome = np.zeros((5, n_rows), np.int64)
        self.streams = np.zeros(n_rows, np.uint64)
        self.logits = np.zeros((n_rows, n_moves), np.float32)
        self.values = np.zeros((n_rows, n_seats))
        self.noise, self.improved = np.zeros((2, n_rows, n_moves))
        self._edges = np.zeros((n_slots, n_moves), _EDGE)
        shared = ("slots", "moves", "targets", "seeds", "outcome", "logits", "values", "noise", "improved")
        fields: dict[str, Any] = {name: getattr(self, name) for name in shared}
        fields |= {name: getattr(simulator, name) for name in ("turn", "reward", "by_chance")}
        self._record = Records(_FOREST, [fields])
        self._record.set(0, n_nodes=n_slots // n_rows, n_moves=n_moves, n_seats=n_seats, uct=uct, discount=discount)
        self._record.set(
            0,
            trees=Records(_TREE, [{"stream": self.streams[row:]} for row in range(n_rows)]),
            nodes=np.zeros(n_slots, _NODE),
            edges=self._edges,
            rewards=np.zeros((n_slots, n_seats)),
            returns=np.zeros(n_seats),
            log_priors=np.zeros((n_rows, n_moves)),
            mask=simulator.observation.get(MASK, 0),
        )
        self.descend, self.expand, self.conclude = (
            kernel.bind(self._record).run for kernel in (_descend, _expand, _conclude)
        )

    def plant(self, count: int, simulations: int) -> None:
        """Begin anew in the first `count` rows, from the positions that the simulator shows."""
        self.slots[:] = self.targets[:] = _NONE
        self._record.set(0, count=count, simulations=simulations, schedule=halving_schedule(simulations))
        _plant.bind(self._record).run()

    def root_values(self) -> np.ndarray:
        """The mean return of the seat to move after its chosen move. [n_rows]"""
        chosen = self._edges[self.roots, self.moves]
        return chosen["total"] / np.maximum(chosen["visits"], 1)
