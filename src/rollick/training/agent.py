"""A learner for a loop that is not ours: it is asked for actions, and told what came of them."""

import heapq
import math
import reprlib
import threading
from collections.abc import Hashable, Mapping
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

from gymnasium import Space

from rollick.collector.loop import LARGEST_REWARD
from rollick.config.config import Config
from rollick.envs.outside import OutsideSettings
from rollick.envs.values import as_number
from rollick.errors import EnvError, UsageError
from rollick.runs import RunFolder, Which
from rollick.spaces import TERMINATED, TRUNCATED
from rollick.spaces.layout import MASK_KEY
from rollick.spaces.seat import total_key
from rollick.training.session import Announce
from rollick.training.stages.outside_stage import OutsideStage
from rollick.training.trainer import Trainer

_NO_INFO: dict[str, Any] = {}


class Agent(Trainer):
    """Learns as it is asked and told, where a game engine, a simulation or a plant has the loop.

    `masked` says that each question comes with a mask. Up to `open_episodes` episodes may be open at once, each under
    a name of your choice. The other arguments, and all but `train` and `iterate`, are as for a `Trainer`. It learns
    for as long as it is asked: `steps` only says how many to plan for.
    """

    def __init__(
        self,
        observation_space: Space[Any],
        action_space: Space[Any],
        algo: Any = None,
        *,
        masked: bool = False,
        open_episodes: int = 64,
        **settings: Any,
    ) -> None:
        outside = OutsideSettings.of(observation_space, action_space, masked=masked, open_episodes=open_episodes)
        super().__init__(algo=algo, outside=outside.to_data(), **settings)

    def _open(self, config: Config, folder: RunFolder | None, which: Which, announce: Announce) -> None:
        if config.run.outside is None:
            assert folder is not None
            folder.close()
            raise UsageError(f"{folder.path} has an environment or a data set of its own. Use Trainer.resume.")
        super()._open(config, folder, which, announce)
        self._lock = threading.RLock()
        #: The world of each open episode, and a heap of the others.
        self._episodes: dict[Hashable, int] = {}
        self._free = list(range(config.run.outside.open_episodes))
        self._takes_masks, self._paid = config.run.outside.masked, False
        #: The costs of each open episode, as an environment's `info` would hold them.
        self._charged: dict[int, dict[str, Any]] = {}
        self._limited = tuple(config.run.cost_limit)
        endless = dict.fromkeys(("steps", "episodes", "time", "target_return"), math.inf)
        self._budget = self.budget = replace(self._plan(), **endless)  # type: ignore[arg-type]
        self._settle(keep=True)
        self._attach()

    def ask(self, observation: Any, episode: Hashable = None, *, mask: Any = None) -> Any:
        """The action to take. The first question about an `episode` opens it. Now and then this also learns."""
        with self._lock:
            world = self._episodes.get(episode)
            if world is None and not self._free:
                raise UsageError(
                    f"{len(self._episodes):,} episodes are open already. Call end for each that is over, or give a "
                    "new run more open_episodes."
                )
            if (mask is not None) != self._takes_masks:
                raise UsageError("Make the Agent with masked=True and give a mask with every question, or do neither.")
            world = self._free[0] if world is None else world
            while not self._tick(world, observation, mask, ending=0):
                pass
            if episode not in self._episodes:
                self._episodes[episode] = heapq.heappop(self._free)
            return self._worlds.rows[world].action()

    def tell(self, reward: float, episode: Hashable = None, *, cost: float | Mapping[str, float] | None = None) -> None:
        """Add a reward to an open episode's latest action. It may come in parts, and as late as the episode's end.

        So may a `cost` that has a `cost_limit`: a number, or one for each name.
        """
        with self._lock:
            self._require_sound()
            world = self._world_of(episode)
            try:
                is_sound = not isinstance(reward, str) and abs(float(reward)) < LARGEST_REWARD
            except TypeError:
                is_sound = False
            if not is_sound:
                raise UsageError(f"A reward is one finite number, not {reward!r}. Nothing was learned from it.")
            if cost is not None:
                self._charge(world, cost if isinstance(cost, Mapping) else {"cost": cost})
            self._rewards[world] += float(reward)
            self._paid = True

    def end(self, episode: Hashable = None, *, cut_off_at: Any = None, mask: Any = None) -> None:
        """Close an episode, after its last reward.

        If it was only stopped, as by a time limit, and could have gone on, give its last observation as `cut_off_at`.
        """
        with self._lock:
            world = self._world_of(episode)
            self._tick(world, cut_off_at, mask, TERMINATED if cut_off_at is None else TRUNCATED)
            charged = self._charged.pop(world, _NO_INFO)
            for key in map(total_key, self._limited):
                self._worlds.numbers.add(key, charged.get(key, 0.0))
            heapq.heappush(self._free, self._episodes.pop(episode))

    def close(self) -> None:
        """Report, save and release the folder. Episodes that are still open are cut off if the run goes on."""
        with self._lock, ExitStack() as stack:
            stack.callback(super().close)
            if self._sound and self.steps > self.session.reporter.reported_steps:
                self.session.loop.hear_episodes()
                self.session.report()

    def _world_of(self, episode: Hashable) -> int:
        if episode not in self._episodes:
            which = "No episode is open" if episode is None else f"The episode {episode!r} is not open"
            others = f" These are: {reprlib.repr(list(self._episodes))}." if self._episodes else ""
            raise UsageError(f"{which}. An episode lasts from its first ask until end, so tell comes between.{others}")
        return self._episodes[episode]

    def _charge(self, world: int, costs: Mapping[str, Any]) -> None:
        for key, cost in costs.items():
            if key not in self._limited:
                raise UsageError(f"The cost {key!r} has no limit. Give one, as in cost_limit={{{key!r}: 25}}.")
            if as_number(cost) is None:
                raise UsageError(f"A cost is one finite number, not {cost!r}. Nothing was learned from it.")
        info = self._charged.setdefault(world, {})
        for key, cost in costs.items():
            info[key], info[total_key(key)] = cost, info.get(total_key(key), 0.0) + float(cost)

    def _attach(self) -> None:
        """Take up the session's worlds, and bring its collector to where it waits for a tick."""
        self._attached, stage = self.session, self.stage
        assert isinstance(stage, OutsideStage)
        self._worlds, self._collector = stage.worlds, stage.collector
        self._rewards: Any = self._worlds.reward[:, 0].data
        self._acting = self._worlds.acting[:, 0].data
        self._event = self._next_event(self._budget)
        while not self._collector.advance():
            self._learn()

    def _tick(self, world: int, observation: Any, mask: Any, ending: int) -> bool:
        """Hand in what one world shows, with all rewards so far. False if the run has gone back meanwhile."""
        self._require_sound()
        if self.session is not self._attached:
            self._attach()
        worlds, info = self._worlds, self._charged.get(world, _NO_INFO)
        if mask is not None:
            info = info | {MASK_KEY: mask}
        try:
            if ending:
                worlds.rows[world].finish(observation, info, 0)
                worlds.ending[world, 0], worlds.over[world] = ending, 1
            else:
                worlds.rows[world].show(observation, info, 0)
                self._acting[world] = 1
            while not self._collector.advance():
                self._learn()
                if self.session is not self._attached:
                    return False
        except (EnvError, ValueError, TypeError, KeyError) as error:
            if not self._sound:
                raise
            worlds.forget(world)
            problem = str(error).replace(f"{worlds.name} (copy {world}) returned", "it has")
            raise UsageError(f"This observation or mask cannot be used: {problem}") from error
        except KeyboardInterrupt:
            self._sound = False  # half a tick cannot be taken up again; a signal during an update has saved the run
            raise
        finally:
            self._acting[world] = 0
            if ending:
                worlds.ending[world, 0] = worlds.over[world] = 0
        if self._paid:
            worlds.reward.fill(0)
            self._paid = False
        return True

    def _learn(self) -> None:
        """Update, and if a report, a callback or a checkpoint is due, also do all that `train` does then."""
        saves = self._checkpointer is not None and self._checkpointer.seconds_until_due() <= 0
        if saves or self.steps >= self._event:
            self._round(self._budget)
            self._event = self._next_event(self._budget)
            return
        with self._between_interrupts(), self._resumable():
            self.session.loop.run(self._budget, math.inf, math.inf)
