"""One self-contained page about some runs. It has no script, and loads nothing."""

import base64
import html
import os
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from rollick.diagnosis.verdict import recorded_verdict
from rollick.errors import RollickError
from rollick.evaluation.statistics import over_seeds
from rollick.text import number, span
from rollick.tools.plots.curves import Group, Run, differing, metric_names

_HEADLINES = ("mean_return", "success_rate", "win_rate", "elo", "difficulty", "phase", "mean_length", "held_out_loss")
_MOST_CURVES = 16
_MOST_CLIPS = 4
_CLIP_STEPS = 600
_POLICY = "default-src 'none'; img-src data:; media-src data:; style-src 'unsafe-inline'"
_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #1c2029; background: #fff; max-width: 68rem; margin: 2rem auto;
       padding: 0 1rem; overflow-wrap: anywhere }
h1 { font-size: 1.6rem } h2 { font-size: 1.15rem; margin-top: 2.2rem } p, figcaption { color: #565e6e }
.wide { overflow-x: auto } table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: .3rem 1.6rem .3rem 0; border-bottom: 1px solid #e2e5ec; text-align: left; overflow-wrap: normal }
.grid { display: grid; gap: 1.5rem; grid-template-columns: repeat(auto-fill, minmax(min(28rem, 100%), 1fr)) }
dl { display: grid; grid-template-columns: max-content 1fr; gap: .4rem 1.6rem }
dt { font-weight: 600 } dd { margin: 0 }
figure { margin: 0 } img { width: 100% } video { max-width: 100%; border: 1px solid #e2e5ec }
"""


def headline_metrics(groups: Sequence[Group], first: Sequence[str]) -> list[str]:
    """The metrics that say how well policies do, with evaluations and each policy's own among them."""
    names = metric_names(groups)
    found = [name for ending in _HEADLINES for name in names if name.rpartition("/")[2] == ending]
    reports = [report for group in groups for run in group.runs for report in run.reports]
    # Episodes that all have one length are not worth a picture.
    lengths = {name: {each.get(name) for each in reports} - {None} for name in found if name.endswith("length")}
    found = [name for name in found if name not in lengths or len(lengths[name]) > 1]
    return list(dict.fromkeys([*first, *found]))[:_MOST_CURVES]


def page(groups: Sequence[Group], curves: Mapping[str, bytes], clips: bool, trust: bool) -> str:
    """`curves` holds an SVG picture for each metric."""
    runs = [run for group in groups for run in group.runs]
    title = _text(", ".join(dict.fromkeys(str(run.settings.get("env") or "offline") for run in runs)))
    figures = [f'<img alt="{_text(name)}" src="{_inline("image/svg+xml", svg)}">' for name, svg in curves.items()]
    sections = {
        "Final scores": _scores(groups),
        "Verdict": "".join(map(_verdict, groups[:_MOST_CLIPS])),
        "Curves": _grid(figures),
        "Settings that differ": _settings(groups),
        "Clips": _grid(_clip(group, trust) for group in groups[:_MOST_CLIPS]) if clips else "",
        "Runs": _runs(groups),
    }
    body = "\n".join(f"<h2>{heading}</h2>\n{content}" for heading, content in sections.items() if content)
    return (
        f'<!doctype html>\n<html lang="en">\n<meta charset="utf-8">\n'
        f'<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">\n'
        f"<title>{title}</title>\n<style>{_STYLE}</style>\n<h1>{title}</h1>\n{body}\n</html>\n"
    )


def _finals(run: Run) -> dict[str, float]:
    """A run's last training return, and its last evaluation in each environment."""
    _, returns = run.series("mean_return", "steps")
    finals = {"training return": float(returns[-1])} if len(returns) else {}
    logged = {name: value for report in run.reports for name, value in report.items() if name.startswith("eval/")}
    latest = {name.removeprefix("eval/"): value for name, value in logged.items()}
    for name, value in latest.items():
        owner, _, figure = name.rpartition("/")
        if figure == "mean_return" and isinstance(value, int | float):
            finals[f"evaluation: {owner}" if owner else "evaluation"] = value
    return finals


def _scores(groups: Sequence[Group]) -> str:
    finals = [[_finals(run) for run in group.runs] for group in groups]
    names = list(dict.fromkeys(name for group in finals for run in group for name in run))

    def cell(values: np.ndarray) -> str:
        if len(values) < 2:
            return number(values[0] if len(values) else None)
        middle, low, high = over_seeds(values)
        return f"{number(middle)} ({span(low, high)})"

    rows = [
        [group.label, group.seeds, *(cell(group.by_seed([run.get(name, np.nan) for run in own])) for name in names)]
        for group, own in zip(groups, finals, strict=True)
    ]
    legend = "<p>Mean returns. Over several seeds: their interquartile mean, with a 95% interval.</p>"
    return _table(["config", "seeds", *names], rows) + legend


def _settings(groups: Sequence[Group]) -> str:
    configs = [group.runs[0].settings for group in groups]
    names = [name for name in differing(configs) if name != "seed"]
    if not names:
        return "<p>These runs have one config.</p>"
    rows = [[name, *(config.get(name, "-") for config in configs)] for name in names]
    return _table(["setting", *(group.label for group in groups)], rows)


def _runs(groups: Sequence[Group]) -> str:
    runs = [(group, run) for group in groups for run in group.runs]
    root = os.path.commonpath([run.folder.path.parent for _, run in runs])
    rows = []
    for group, run in runs:
        steps, seconds = (run.series(name, "steps")[1][-1:].tolist() or [None] for name in ("steps", "seconds"))
        finals = _finals(run)
        figures = map(number, (*steps, *seconds, finals.get("training return"), finals.get("evaluation")))
        rows.append([run.folder.path.relative_to(root), group.label, run.settings.get("seed"), *figures])
    return _table(["run", "config", "seed", "steps", "seconds", "training return", "evaluation"], rows)


def _median_run(group: Group) -> Run:
    return sorted(group.runs, key=lambda run: _finals(run).get("training return", -np.inf))[len(group.runs) // 2]


def _verdict(group: Group) -> str:
    """On the group's median run, from what that has recorded."""
    run = _median_run(group)
    lines = recorded_verdict(run.folder, run.folder.assessment()).lines
    items = "".join(f"<dt>{label}</dt><dd>{'<br>'.join(map(_text, each))}</dd>" for label, each in lines.items())
    caption = _text(f"{group.label}, seed {run.settings.get('seed')}")
    return f"<p>{caption}</p><dl>{items}</dl>"


def _clip(group: Group, trust: bool) -> str:
    """An episode of the group's median run, or why there is none."""
    from rollick.tools.video.watch import watch

    run = _median_run(group)
    caption = f"{group.label}, seed {run.settings.get('seed')}"
    with tempfile.TemporaryDirectory() as scratch:
        video, picture = Path(scratch, "clip.mp4"), Path(scratch, "episode.svg")
        try:
            (earned,) = watch(run.folder.path, video, trust=trust, max_steps=_CLIP_STEPS)
            shown = f'<video controls autoplay loop muted src="{_inline("video/mp4", video.read_bytes())}"></video>'
        except RollickError as error:
            try:
                (earned,) = watch(run.folder.path, picture, trust=trust, max_steps=_CLIP_STEPS)
            except RollickError:
                return f"<p>{_text(f'No clip of {caption}. {error}')}</p>"
            shown = f'<img alt="An episode" src="{_inline("image/svg+xml", picture.read_bytes())}">'
    caption += f": return {number(earned)} in this clip"
    return f"<figure>{shown}<figcaption>{_text(caption)}</figcaption></figure>"


def _table(headings: Sequence[Any], rows: Iterable[Sequence[Any]]) -> str:
    def line(tag: str, cells: Sequence[Any]) -> str:
        return "<tr>" + "".join(f"<{tag}>{_text(cell)}</{tag}>" for cell in cells) + "</tr>\n"

    return f'<div class="wide"><table>\n{line("th", headings)}{"".join(line("td", row) for row in rows)}</table></div>'


def _grid(items: Iterable[str]) -> str:
    return '<div class="grid">\n' + "\n".join(items) + "\n</div>"


def _text(value: Any) -> str:
    return html.escape(str(value).encode(errors="replace").decode())


def _inline(kind: str, content: bytes) -> str:
    return f"data:{kind};base64,{base64.b64encode(content).decode()}"
