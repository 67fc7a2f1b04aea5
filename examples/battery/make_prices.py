"""Writes prices.csv: a made-up year of hourly prices, with two daily peaks, sunny middays, drift and rare spikes."""

from pathlib import Path

import numpy as np

DAYS = 365

random, hours = np.random.default_rng(0), np.arange(24)


def bump(centre: float, width: float) -> np.ndarray:
    return np.exp(-(((hours - centre) / width) ** 2))


level, drift, lines = 70.0, 0.0, ["time,price"]
for day in np.datetime64("2025-01-01") + np.arange(DAYS):
    level += 0.2 * (70 - level) + random.normal(0, 6)
    morning, evening, sun = random.uniform([10, 20, 0], [40, 60, 60])
    shape = morning * bump(8, 2) + evening * bump(random.normal(19, 1), 2.5) - sun * bump(13, 3) - 20 * bump(3, 3)
    for hour in hours:
        drift = 0.7 * drift + random.normal(0, 6)
        spike = random.exponential(80) if random.random() < 0.02 else 0
        lines.append(f"{day} {hour:02}:00,{level + shape[hour] + drift + spike:.1f}")
Path(__file__).with_name("prices.csv").write_text("\n".join(lines) + "\n")
