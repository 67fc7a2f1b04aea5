import shutil
import subprocess
import sys
from html.parser import HTMLParser
from xml.etree import ElementTree

import pytest
from support.runs import command
from support.tools import paper_run, quick_run, read_csv

from rollick.runs.tables import write_csv
from rollick.tools.plots.curves import load_groups
from rollick.tools.plots.plot import plot

pytest.importorskip("matplotlib")
HOSTILE = '=<script>alert(1)</script>"$\\frac{$ \x07'


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.texts.append(data)


def test_seeds_make_one_curve_that_counts_each_only_while_it_ran(tmp_path):
    paper_run(tmp_path / "runs/a/seed-1", [1, 2, 3], seed=1, gamma=0.9)
    going = paper_run(tmp_path / "runs/a/seed-2", [3, 6], seed=2, gamma=0.9)
    with (going / "metrics.jsonl").open("a") as file:
        file.write('{"steps": 300, "mean_ret')
    paper_run(tmp_path / "runs/b", [None, -5], gamma=0.5)
    assert command("plot", tmp_path / "runs", going, "--out", tmp_path / "curves.csv")[0] == 0
    rows = [[row[key] for key in row if key != "metric"] for row in read_csv(tmp_path / "curves.csv")]
    assert [[cell[:5] for cell in row[3:5]] for row in rows[:2]] == [["-10.7", "14.70"], ["-21.4", "29.41"]]
    assert [row[:3] + row[5:] for row in rows[:2]] + rows[2:] == [
        ["gamma=0.9", "100", "2.0", "2"],
        ["gamma=0.9", "200", "4.0", "2"],
        ["gamma=0.9", "300", "3.0", "", "", "1"],
        ["gamma=0.5", "200", "-5.0", "", "", "1"],
    ]


def test_time_smoothing_and_patterns(tmp_path):
    run = paper_run(tmp_path / "run", [0, 2, 10], {"eval/hard/mean_return": 7, "eval/hard/mean_length": 1})
    plot(run, tmp_path / "curves.csv", metrics=["*mean_return"], x="time", smooth=2)
    rows = [(row["metric"], float(row["seconds"]), float(row["value"])) for row in read_csv(tmp_path / "curves.csv")]
    assert rows[:4] == [("mean_return", 2, 0), ("mean_return", 4, 1), ("mean_return", 6, 6), (rows[-1][0], 2, 7)]
    assert len(rows) == 6


def test_a_missing_curve_is_pointed_out_and_a_repeated_seed_counts_once(tmp_path):
    for name, seed, returns in (("once", 0, [1]), ("again", 0, [3]), ("other", 1, [8])):
        paper_run(tmp_path / "runs" / name, returns, seed=seed)
    paper_run(tmp_path / "runs/clone", [None], {"loss": 3}, algo="bc")
    _, _, err = command("plot", tmp_path / "runs", "--out", tmp_path / "curves.csv")
    assert "Some runs of ppo have the same seed" in err
    assert [(row["value"], row["seeds"]) for row in read_csv(tmp_path / "curves.csv")] == [("5.0", "2")]
    assert "bc has no curve, as it reports no mean_return" in err


def test_plotting_does_not_wait_for_pytorch():
    script = "import sys, rollick.tools.plots.plot; print({'torch', 'numba'} & {*sys.modules})"
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "set()\n"


def test_configs_are_named_by_what_tells_them_apart(tmp_path):
    paper_run(tmp_path / "1", [1], algo="dqn", buffer_size=5)
    paper_run(tmp_path / "2", [1], env_kwargs={"size": 3})
    paper_run(tmp_path / "3", [1], env_kwargs={"size": 4})
    labels = [group.label for group in load_groups([tmp_path])]
    assert labels == ["dqn", "ppo, env_kwargs.size=3", "ppo, env_kwargs.size=4"]


def test_a_run_from_before_a_setting_existed_has_its_default(tmp_path):
    for seed, settings in enumerate([{}, {"n_envs": 1}, {"n_envs": 2}]):
        paper_run(tmp_path / str(seed), [1], seed=seed, **settings)
    assert [(group.label, len(group.runs)) for group in load_groups([tmp_path])] == [("n_envs=1", 2), ("n_envs=2", 1)]


def test_text_is_no_formula_in_csv_and_numbers_stay_numbers(tmp_path):
    write_csv(tmp_path / "table.csv", [{"@name": text, "value": -1.5} for text in ("=1+1", "+a", "-a", "\t=a", "a=")])
    rows = read_csv(tmp_path / "table.csv")
    assert [row["'@name"] for row in rows] == ["'=1+1", "'+a", "'-a", "'\t=a", "a="]
    assert {row["value"] for row in rows} == {"-1.5"}


def test_text_stays_text_in_pictures_and_reports(tmp_path):
    paper_run(tmp_path / "runs/<b>", [1, 2], {HOSTILE: 1}, env=HOSTILE)
    paper_run(tmp_path / "runs/plain", [3, 4])
    for name in ("curves.svg", "report.html", "curves.png"):
        plot(tmp_path / "runs", tmp_path / name, metrics=[HOSTILE])
    assert not [each for each in ElementTree.parse(tmp_path / "curves.svg").iter() if each.tag.endswith("script")]
    assert (tmp_path / "curves.png").read_bytes().startswith(b"\x89PNG")
    page = Page((tmp_path / "report.html").read_text())
    assert not {"script", "b"} & {tag for tag, _ in page.tags}
    assert {HOSTILE, "<b>"} <= set(page.texts)
    assert [attributes["alt"] for tag, attributes in page.tags if tag == "img"] == [HOSTILE]


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    for gamma in (0.5, 0.9):
        quick_run(folder / str(gamma), "support.tools:Fader", gamma=gamma, eval_every=16)
    plot(folder, folder / "report.html")
    return folder / "report.html"


def test_a_report_holds_scores_settings_curves_and_clips_in_one_file(report):
    page = Page(report.read_text())
    texts = [text for text in page.texts if text.strip()]
    assert texts[texts.index("gamma=0.5") :][:4] == ["gamma=0.5", "1", "5", "5"]
    assert texts[texts.index("gamma") :][:3] == ["gamma", "0.5", "0.9"]
    sources = [attributes["src"].partition(";")[0] for _, attributes in page.tags if "src" in attributes]
    # The returns of training and of evaluation. Episodes here all have one length, which gets no picture.
    assert sources == ["data:image/svg+xml"] * 2 + ["data:video/mp4"] * 2


PROBE = """<script>onload = async () => {
  const videos = [...document.querySelectorAll("video")];
  await Promise.all(videos.map(video => video.play()));
  console.log("PROBE", [...document.images].map(i => i.naturalWidth > 0) + " " + videos.map(v => v.videoWidth));
}</script>"""


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("chromium"), reason="It needs Chromium.")
def test_a_browser_shows_the_curves_and_plays_the_clips(report, tmp_path):
    # The probe comes before the page's security policy, which allows no script after it.
    (tmp_path / "probed.html").write_text(report.read_text().replace("<meta", PROBE + "<meta", 1))
    flags = "--headless --no-sandbox --disable-gpu --disable-background-networking --enable-logging=stderr"
    browse = [
        "chromium",
        *flags.split(),
        "--host-resolver-rules=MAP * ~NOTFOUND",
        f"--user-data-dir={tmp_path / 'user'}",
    ]
    with subprocess.Popen(
        ["timeout", "120", *browse, (tmp_path / "probed.html").as_uri()], stderr=subprocess.PIPE, text=True
    ) as browser:
        said = next((line for line in browser.stderr if "CONSOLE" in line), "")
        browser.terminate()
    assert "PROBE true,true 320,320" in said


def test_bad_input_is_named(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    paper_run("run", [1])
    paper_run("new", [])
    assert "Did you mean 'mean_return'" in command("plot", "run", "--metric", "mean_retrun")[2]
    assert "no report to plot yet" in command("plot", "new")[2]
    assert "nowhere is not a run" in command("plot", "nowhere")[2]
    assert ".png or .svg" in command("plot", "run", "--out", "x.pdf")[2]
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    assert 'pip install ".[media]"' in command("plot", "run")[2]
    assert sorted(file.name for file in tmp_path.iterdir()) == ["new", "run"]


def test_each_environment_has_its_own_axis_with_its_evaluations_on_it(tmp_path):
    paper_run(tmp_path / "runs/a", [1, 2], {"eval/mean_return": 5})
    paper_run(tmp_path / "runs/b", [1, 2], gamma=0.5)
    paper_run(tmp_path / "runs/c", [900, 1000], env_kwargs={"size": 3})
    plot(tmp_path / "runs", tmp_path / "curves.svg")
    picture = (tmp_path / "curves.svg").read_text()
    assert picture.count('id="axes_') == 2
    assert all(f"<!-- {text} -->" in picture for text in ("Paper-v0", "Paper-v0, size=3", "evaluation"))
