"""A run's rollout workers, as Ray actors."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from typing import Any

from rollick.config.config import Config
from rollick.distributed.connection import connected
from rollick.distributed.rollout_worker import RolloutWorker
from rollick.errors import EnvError, RollickError, UsageError

_LARGEST_INLINE = 100_000  # bytes; Ray would store a larger argument once for each call
_SECONDS_TO_CLOSE = 5


class WorkerGroup:
    """Workers are known by their index. One that is lost is left out of whatever a method returns."""

    def __init__(self, config: Config) -> None:
        self._config, run = config, config.run
        self._actors: dict[int, Any] = {}
        self._opening: dict[int, Any] = {}
        self._connection = ExitStack()
        self._connection.enter_context(connected(config, run.collectors * run.collector_cpus))
        import ray

        self._ray: Any = ray
        needs = {"num_cpus": run.collector_cpus, "num_gpus": run.collector_gpus}
        self._actor_class = self._ray.remote(RolloutWorker).options(scheduling_strategy="SPREAD", **needs)

    def start(self, index: int, generation: int) -> None:
        """Begin to open a worker, in place of any that had this index."""
        if index in self._actors:
            self._ray.kill(self._actors[index])
        self._actors[index] = actor = self._actor_class.remote()
        self._opening[index] = actor.open.remote(self._config, index, generation)

    def opened(self, at_least: int) -> dict[int, Any]:
        """What `RolloutWorker.open` has returned since the last call, or None for a worker that was lost on the way."""
        if not self._opening:
            return {}
        waiting, run = list(self._opening.values()), self._config.run
        if at_least and len(self._ray.wait(waiting, num_returns=at_least, timeout=run.ray_timeout)[0]) < at_least:
            raise EnvError(
                f"After {run.ray_timeout:g} s the cluster, which has {self._capacity()}, has not started "
                f"{at_least} collectors of {run.collector_cpus:g} CPUs and {run.collector_gpus:g} GPUs. "
                "Add nodes, lower collector_cpus, or raise ray_timeout."
            )
        ready = self._ray.wait(waiting, num_returns=len(waiting), timeout=0)[0]
        futures = {index: self._opening.pop(index) for index, future in list(self._opening.items()) if future in ready}
        return dict.fromkeys(futures) | self._gather(futures)

    def require_room(self) -> None:
        """A cluster of our own will never grow, so there is no use in waiting for it."""
        run, gpus = self._config.run, self._ray.cluster_resources().get("GPU", 0)
        if run.ray in (None, "local") and run.collectors * run.collector_gpus > gpus:
            raise UsageError(f"collector_gpus asks for more than this machine's {self._capacity()}. Lower it.")

    def serve(self, update: bytes, orders: Mapping[int, Sequence[Any]]) -> dict[int, Any]:
        """Call `RolloutWorker.serve` on some workers at once, and wait for them all."""
        shared = self._ray.put(update) if len(update) > _LARGEST_INLINE else update
        return self._gather(
            {index: self._actors[index].serve.remote(shared, *order) for index, order in orders.items()}
        )

    def close(self) -> None:
        with self._connection:
            closing = [actor.close.remote() for index, actor in self._actors.items() if index not in self._opening]
            with suppress(self._ray.exceptions.RayError):
                self._ray.wait(closing, num_returns=len(closing), timeout=_SECONDS_TO_CLOSE)
            for actor in self._actors.values():
                self._ray.kill(actor)
            self._actors.clear()

    def _gather(self, futures: Mapping[int, Any]) -> dict[int, Any]:
        errors, results = self._ray.exceptions, {}
        for index, future in sorted(futures.items()):
            try:
                results[index] = self._ray.get(future)
            except errors.RayTaskError as error:
                raise _as_ours(error, index) from error.with_traceback(None)
            except (errors.RayActorError, errors.ObjectLostError, errors.OutOfMemoryError):
                continue
            except errors.RayError as error:
                raise RollickError(f"Ray cannot run collector {index}: {error}") from error
        return results

    def _capacity(self) -> str:
        resources = self._ray.cluster_resources()
        return f"{resources.get('CPU', 0):g} CPUs and {resources.get('GPU', 0):g} GPUs"


def _as_ours(error: Any, index: int) -> RollickError:
    """Ray's error holds the remote traceback, and the error itself as `cause`."""
    if isinstance(error.cause, RollickError):
        return error.cause
    return EnvError(f"Collector {index} raised {type(error.cause).__name__}: {error.cause}")
