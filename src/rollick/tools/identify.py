"""Telling which opponent one is playing against, and choosing a policy to suit."""

import json
import os
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
from gymnasium import spaces
from scipy.special import softmax

from rollick.datasets import Dataset, Entry, Episode, Labels
from rollick.datasets.episode import arrays_in, mapped
from rollick.datasets.guessing import guess_spaces
from rollick.errors import UsageError
from rollick.loading.policies import load
from rollick.loading.run import PathLike
from rollick.players.make import label
from rollick.policies import Policy
from rollick.runs import locate
from rollick.runs.disk import parsing, read_file, write_file
from rollick.training.recorded import open_dataset, select
from rollick.training.trainer import Trainer

_OPPONENTS = "opponents.json"
_DEFAULTS: dict[str, Any] = {
    "memory": "lstm", "memory_size": 64, "net_arch": [64], "share": "trunk", "normalize_observations": False,
    "learning_rate": "linear(3e-3, 0)", "weight_decay": 1e-4, "steps": 500_000,
}  # fmt: skip


def _cues(observations: Any, over: bool) -> dict[str, Any]:
    """What the network reads at each of a seat's observations. The one before shows which moves lie between them."""
    count = len(arrays_in(observations)[0])
    before = mapped(lambda values: np.concatenate([values[:1], values[:-1]]), observations)
    return {"before": before, "now": observations, "over": (np.arange(count)[:, None] == count - over).view(np.int8)}


class _Games(Dataset):
    """Recorded episodes recast for cloning: at every observation, the action to learn is the opponent's number."""

    def __init__(self, dataset: Any, players: str | Sequence[str], opponents: Sequence[str] | None) -> None:
        self._sources = open_dataset(dataset)
        chosen = select(self._sources, [players] if isinstance(players, str) else players)
        met = sorted({labels.opponent for labels in chosen.values() if labels.opponent})
        self.opponents = list(opponents or met)
        self._entries: list[Entry] = [entry for entry, labels in chosen.items() if labels.opponent in self.opponents]
        if not self._entries:
            raise UsageError(f"No game against a known opponent is there; they are: {', '.join(met) or 'not named'}.")
        first = self._sources[self._entries[0].source]
        self.name, self.labels = first.name, [Labels(game=chosen[entry].game) for entry in self._entries]
        self.lengths = [self._sources[source].lengths[episode] + 1 for source, episode in self._entries]
        self.truths = [self.opponents.index(str(chosen[entry].opponent)) for entry in self._entries]
        seen = (first.spaces or guess_spaces([first], "auto"))[0]
        cues = spaces.Dict({"before": seen, "now": seen, "over": spaces.MultiBinary(1)})
        self.spaces = cues, spaces.Discrete(len(self.opponents))

    def recorded(self, index: int) -> Episode:
        source, episode = self._entries[index]
        return next(self._sources[source].read([episode]))

    def read(self, indices: Iterable[int]) -> Iterator[Episode]:
        for index in indices:
            episode = self.recorded(index)
            cues = mapped(lambda values: np.concatenate([values, values[-1:]]), _cues(episode.observations, over=True))
            yield Episode(cues, np.full(self.lengths[index], self.truths[index]), terminated=True, where=episode.where)


class OpponentIdentifier:
    """An LSTM that names a seat's opponent from what that seat observes. It is kept as a run folder.

    The network judges one game at a time. Games are taken to be independent given the opponent, so by Bayes' rule
    their evidence adds up.
    """

    def __init__(self, run: PathLike) -> None:
        folder = locate(run)[0].path
        if not (folder / _OPPONENTS).exists():
            raise UsageError(f"{folder} is not an identifier. Make one with OpponentIdentifier.train.")
        with parsing(folder / _OPPONENTS):
            counts = json.loads(read_file(folder, _OPPONENTS))
            self.opponents: list[str] = list(counts)
            self._log_prior = np.log(np.array(list(counts.values())) / sum(counts.values()))
        self._network = load(run)

    @classmethod
    def train(
        cls,
        dataset: Any,
        out: PathLike,
        *,
        players: str | Sequence[str] = (),
        opponents: Sequence[str] | None = None,
        **settings: Any,
    ) -> Self:
        """Learn from recorded games, as `players` saw them, to tell `opponents` apart. Both default to everyone.

        `settings` are those of a `bc` run.
        """
        games = _Games(dataset, players, opponents)
        counts = Counter(games.truths)
        if len(counts) < max(len(games.opponents), 2):
            met = ", ".join(games.opponents[truth] for truth in sorted(counts))
            raise UsageError(f"An identifier needs games against each of two or more opponents, but has only {met}.")
        with Trainer(None, "bc", dataset=games, out=out, **_DEFAULTS | settings) as trainer:
            named = {name: counts[index] for index, name in enumerate(games.opponents)}
            write_file(Path(str(trainer.path)) / _OPPONENTS, json.dumps(named).encode())
            trainer.train()
        return cls(out)

    def evidence(self, game: Any, over: bool = True) -> np.ndarray:
        """The log-likelihood of each opponent, up to a constant, from a seat's observations in one game.

        `game` is a list of them, or their arrays with time first. If it is `over`, the last is the final one.
        """
        cues = _cues(mapped(lambda *steps: np.array(steps), *game) if isinstance(game, list) else game, over)
        *earlier, last = (mapped(lambda values, at=at: values[at], cues) for at in range(len(cues["over"])))
        self._network.reset()
        for cue in earlier:
            self._network.act(cue)
        return np.log(self._network.probabilities(last).astype(np.float64) + 1e-12) - self._log_prior

    def belief(self, evidence: Iterable[np.ndarray]) -> dict[str, float]:
        """The probability of each opponent, given the `evidence` of some games."""
        return dict(zip(self.opponents, softmax(self._log_prior + sum(evidence)).tolist(), strict=True))

    def identify(self, games: Iterable[Any]) -> str:
        """The likeliest opponent of some finished games."""
        belief = self.belief(map(self.evidence, games))
        return max(belief, key=belief.__getitem__)

    def accuracy(
        self, dataset: Any, games: Sequence[int] = (1, 2, 3, 5, 10), *, players: str | Sequence[str] = ()
    ) -> dict[int, float]:
        """How often it names the right opponent from so many games, as a mean over opponents. No game is used twice."""
        recorded = _Games(dataset, players, self.opponents)
        found: dict[int, list[np.ndarray]] = {}
        for index, truth in enumerate(recorded.truths):
            found.setdefault(truth, []).append(self.evidence(recorded.recorded(index).observations))
        if (fewest := min(map(len, found.values()))) < max(games):
            raise UsageError(f"One opponent has only {fewest} games there, too few to judge from {max(games)}.")

        def share_right(truth: int, count: int) -> float:
            evidence = np.array(found[truth][: len(found[truth]) // count * count])
            totals = self._log_prior + evidence.reshape(-1, count, len(self.opponents)).sum(1)
            return float((totals.argmax(1) == truth).mean())

        return {count: float(np.mean([share_right(truth, count) for truth in found])) for count in games}


def mean_returns(dataset: Any) -> dict[str, dict[str, float]]:
    """Each player's mean return against each opponent, in recorded games."""
    found: dict[str, dict[str, list[float]]] = {}
    for source in open_dataset(dataset):
        for labels, episode in zip(source.labels, source.read(range(len(source.labels))), strict=True):
            if labels.player and labels.opponent and episode.rewards is not None:
                found.setdefault(labels.player, {}).setdefault(labels.opponent, []).append(episode.rewards.sum())
    return {player: {name: float(np.mean(each)) for name, each in met.items()} for player, met in found.items()}


class AdaptivePlayer:
    """Plays each game with the policy that does best against whom it believes it has met in its last `games`.

    `policies` are run folders, or a mapping from names to folders or policies. `returns` holds each one's mean return
    against each opponent: as recordings in which it played them under that name, or as `mean_returns` gives them.
    """

    def __init__(
        self,
        identifier: OpponentIdentifier | PathLike,
        policies: Sequence[PathLike] | Mapping[str, Policy | PathLike],
        returns: Any,
        games: int = 5,
    ) -> None:
        self.identifier = identifier if isinstance(identifier, OpponentIdentifier) else OpponentIdentifier(identifier)
        named = policies if isinstance(policies, Mapping) else {label(each): each for each in policies}
        self.policies = {
            name: load(each) if isinstance(each, str | os.PathLike) else each for name, each in named.items()
        }
        self.returns = returns if isinstance(returns, Mapping) else mean_returns(returns)
        if not self.policies:
            raise UsageError("An adaptive player needs at least one policy to choose.")
        for name in self.policies:
            if missing := [each for each in self.identifier.opponents if each not in self.returns.get(name, {})]:
                raise UsageError(f"How {name} does against {missing[0]} is not known. Record some games between them.")
        self._evidence: deque[np.ndarray] = deque(maxlen=games)
        self._seen: list[Any] = []
        self.reset()

    @property
    def belief(self) -> dict[str, float]:
        """The probability of each opponent."""
        return self.identifier.belief(self._evidence)

    def reset(self) -> None:
        """Begin a game. What it saw of the last one counts, even if `finish` was not called."""
        self._weigh(over=False)
        belief = self.belief
        #: The name of the policy that plays this game.
        self.choice = max(self.policies, key=lambda name: sum(self.returns[name][who] * belief[who] for who in belief))
        self.policies[self.choice].reset()

    def act(self, observation: Any, mask: Any = None) -> Any:
        """The action of this game's policy, whose name is in `choice`."""
        self._seen.append(mapped(np.array, observation))
        return self.policies[self.choice].act(observation, mask)

    def finish(self, observation: Any) -> None:
        """Show it the final observation of a game, which often tells the most."""
        self._seen.append(mapped(np.array, observation))
        self._weigh(over=True)

    def _weigh(self, over: bool) -> None:
        if self._seen:
            self._evidence.append(self.identifier.evidence(self._seen, over))
        self._seen = []
