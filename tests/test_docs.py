"""The docs and examples tell the truth."""

import re
import runpy
from pathlib import Path

import pytest
from support.runs import command

import rollick

pytestmark = pytest.mark.heavy

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def prose(page):
    return re.sub(r"(?s)```.*?```", "", page.read_text())


def whole_programs():
    """The Python blocks that begin with their imports. Others are fragments."""
    for page in PAGES:
        for index, block in enumerate(re.findall(r"^```python\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)):
            if block.startswith("import rollick\n"):
                yield pytest.param(block, id=f"{page.stem}-{index}")


@pytest.mark.parametrize("program", list(whole_programs()))
def test_a_whole_program_in_the_docs_runs(program, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "program.py").write_text(program)
    runpy.run_path("program.py", run_name="__main__")


@pytest.mark.parametrize("page", ["CONTRIBUTING.md", "docs/architecture.md"])
def test_the_source_files_that_a_page_names_exist(page):
    named = re.findall(r"`(\w+/[\w/]*(?:\.\w+)?)`", prose(ROOT / page))
    assert named
    assert [name for name in named if not (ROOT / name).exists() and not (ROOT / "src/rollick" / name).exists()] == []


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CONTRIBUTING.md", ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page)):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", prose(target), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings], target.name


def test_the_tutorial_leads_to_an_agent_that_holds_the_level(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = (ROOT / "docs" / "tutorial.md").read_text()
    simulator, shipped = re.findall(r"^```python\n(.*?)^```", text, re.DOTALL | re.MULTILINE)
    Path("tank.py").write_text(simulator)
    for line in re.findall(r"^rollick (.*)", text, re.MULTILINE):
        assert command(*line.split())[0] == 0, line
    Path("shipped.py").write_text(shipped)
    # The tank is too low, so the pump must beat the outflow of 30.
    assert runpy.run_path("shipped.py")["pump"][0, 0] > 30


def test_the_readme_links_to_every_page():
    readme = PAGES[0].read_text()
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []


@pytest.mark.parametrize("script", ["scripts/write_settings.py", "scripts/write_interface.py"])
def test_the_reference_is_what_the_declarations_say(script):
    writer = runpy.run_path(str(ROOT / script))
    assert writer["PAGE"].read_text(encoding="utf-8") == writer["page"](), f"Run {script}"


def test_the_reference_has_every_exported_name():
    page = (ROOT / "docs" / "interface.md").read_text(encoding="utf-8")
    assert [name for name in rollick.__all__ if f"### `{name}`" not in page and f"- `{name}`" not in page] == []


def test_every_exported_name_exists():
    assert [getattr(rollick, name).__name__ for name in rollick.__all__] == rollick.__all__
