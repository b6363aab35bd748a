"""The code in the README and the docs runs as written, each page from top to bottom."""

import re
import shlex
from pathlib import Path

import pytest
from reference import needs_tfq

from tfq_qcnn.cli import main

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page):
    return re.findall(r"^```(\w+)\n(.*?)^```", page.read_text("utf-8"), re.MULTILINE | re.DOTALL)


@pytest.mark.slow
@pytest.mark.parametrize(
    "page",
    [
        pytest.param(page, id=page.stem, marks=[needs_tfq] * (page.stem == "engines"))
        for page in PAGES
        if any(language != "sh" for language, _ in blocks(page))
    ],
)
def test_the_code_of_a_page_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("models").symlink_to(ROOT / "models")
    names = {}
    for language, code in blocks(page):
        if language == "python":
            exec(code, names)
        elif language == "toml":
            Path("study.toml" if page.stem == "studies" else "problem.toml").write_text(code)
        else:
            # Those with a comment take a minute each, and other tests run them at a small size.
            for command in re.findall("^tfq-qcnn ([^#\n]*)$", code, re.MULTILINE):
                arguments = shlex.split(command)
                main(arguments)
                assert Path(arguments[arguments.index("--out") + 1]).exists()


def test_every_link_leads_somewhere():
    for page in [*PAGES, *ROOT.glob("[dm]*s/**/README.md"), ROOT / "CHANGELOG.md"]:
        for path, anchor in re.findall(r"]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
            target = page.parent / path if path else page
            assert target.exists(), (page, path)
            if anchor:
                headings = re.findall("^#+ (.*)", target.read_text("utf-8").lower(), re.MULTILINE)
                assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings]
