"""The manual's examples run, and its links lead somewhere."""

import doctest
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import onmoe
from onmoe import classifier, regressor

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]

USES_THE_NEW_MEMBER = """
import onmoe
older = onmoe.load("older.model")
assert older.engine.state["slow_mean"]["mean"] == 0
for model in older, onmoe.MoERegressor(seed=1):
    for i in range(8):
        model.learn_one({"a": i}, i % 3)
    model.save("newer.model")
    assert onmoe.load("newer.model").engine.state["slow_mean"]["mean"] != 0
assert "slow mean" in model.debug_one({"a": 1})
"""


def code_in(page, fence="python"):
    return "\n".join(re.findall(rf"^```{fence}\n(.*?)^```", page.read_text(), re.S | re.M))


@pytest.mark.parametrize("page", list(filter(code_in, PAGES)), ids=lambda page: page.name)
def test_a_pages_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "agg")
    example = tmp_path / "example.py"  # So that a traceback can show its lines
    example.write_text(code_in(page))
    exec(compile(example.read_text(), example, "exec"), {"__name__": "example"})


def test_the_steps_for_adding_a_member_are_all_that_it_takes(tmp_path):
    older = onmoe.MoERegressor(seed=1)
    older.learn_many([{"a": i} for i in range(8)], range(8))
    older.save(tmp_path / "older.model")
    shutil.copytree(ROOT / "onmoe", tmp_path / "onmoe", ignore=shutil.ignore_patterns("*.nb?"))
    core = tmp_path / "onmoe" / "core"
    (core / "members" / "slow_mean.py").write_text(code_in(ROOT / "docs" / "extending.md", "py"))
    layout = (core / "layout.py").read_text()
    layout = layout.replace("core.members import (", "core.members import (slow_mean,")
    layout = re.sub(r"(?ms)^(MEMBERS\b.*?)^\]", r"\1    slow_mean,\n]", layout, count=1)
    (core / "layout.py").write_text(layout)
    plain = os.environ | {"NUMBA_DISABLE_JIT": "1"}
    subprocess.run([sys.executable, "-c", USES_THE_NEW_MEMBER], cwd=tmp_path, env=plain, check=True)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings]


@pytest.mark.parametrize("module", [classifier, regressor])
def test_docstring_examples_run(module):
    result = doctest.testmod(module)
    assert result.attempted and not result.failed
