"""Learn inside a simulation that has its own loop.

Jobs arrive at random, and each is sent to a cheap server or to a fast and dear one. What a job cost is known only when
it is done, by when others have arrived. So each job is an episode of its own, and many are open at once.
"""

import heapq

import numpy as np
from gymnasium.spaces import Box, Discrete

import rollick

SPEEDS, PRICES = (1.0, 4.0), (0.0, 2.0)


def simulate(agent: rollick.Agent, jobs: int) -> list[float]:
    """The cost of each job, in the order in which they were done."""
    rng, now, free_at = np.random.default_rng(0), 0.0, [0.0, 0.0]
    running: list[tuple[float, int, float]] = []
    costs = []
    for job in range(jobs):
        now += rng.exponential(2.0)
        while running and running[0][0] <= now:
            _, done, cost = heapq.heappop(running)
            agent.tell(-cost, done)
            agent.end(done)
            costs.append(cost)
        size = rng.exponential(2.0)
        server = agent.ask([size, *(max(time - now, 0) for time in free_at)], job)
        free_at[server] = max(free_at[server], now) + size / SPEEDS[server]
        heapq.heappush(running, (free_at[server], job, free_at[server] - now + PRICES[server]))
    return costs


def main(jobs: int = 5000) -> tuple[float, float]:
    with rollick.Agent(Box(0, np.inf, (3,)), Discrete(2), "ppo", n_steps=256, learning_rate=3e-3, out=True) as agent:
        costs = simulate(agent, jobs)
    first, last = float(np.mean(costs[:500])), float(np.mean(costs[-500:]))
    print(f"A job cost {first:.2f} at first and {last:.2f} at the end. The run is in {agent.path}")
    return first, last


if __name__ == "__main__":
    main()
