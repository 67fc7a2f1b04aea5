"""A stand-in for a Ray cluster."""

import pickle

import cloudpickle
import torch

from rollick.distributed.rollout_worker import RolloutWorker


def copied(value):
    return pickle.loads(cloudpickle.dumps(value))


class LocalWorkerGroup:
    """A `WorkerGroup` whose collectors live in this process, and get copies of whatever they are sent."""

    def __init__(self, config):
        self.config, self.workers, self.opening = config, {}, {}
        #: The collectors that have died, and the rounds that a replacement takes to start.
        self.dead, self.delay = set(), 0

    def require_room(self):
        pass

    def start(self, index, generation):
        self.dead.discard(index)
        self.workers[index] = RolloutWorker()
        with torch.random.fork_rng(devices=[]):
            self.opening[index] = self.workers[index].open(copied(self.config), index, generation)

    def opened(self, at_least):
        if self.opening and self.delay and not at_least:
            self.delay -= 1
            return {}
        opened, self.opening = self.opening, {}
        return opened

    def serve(self, update, orders):
        live = sorted(orders.keys() - self.dead)
        with torch.random.fork_rng(devices=[]):
            return {index: copied(self.workers[index].serve(update, *copied(orders[index]))) for index in live}

    def close(self):
        for worker in self.workers.values():
            worker.close()
