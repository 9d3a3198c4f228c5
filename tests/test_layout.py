"""Conventions that keep the code easy to find one's way in."""

import ast
import re
from collections import Counter

from betastream.scoring.scores import FLAGS
from betastream.views.report_page import FLAG_WORDS
from tests.servers.process import ROOT

PACKAGE = ROOT / "service/betastream"
MODULES = [path for path in PACKAGE.rglob("*.py") if not path.name.startswith("__")]


def repeated(names):
    return [name for name, count in Counter(names).items() if count > 1]


def test_no_two_files_or_classes_share_a_name():
    trees = [ast.parse(path.read_text()) for path in MODULES]
    assert repeated(path.name for path in MODULES) == []
    assert repeated(node.name for tree in trees for node in ast.walk(tree) if isinstance(node, ast.ClassDef)) == []


def test_every_documented_metric_is_written_out_once():
    """tests/e2e/test_monitoring.py checks that these are the metrics that are exported."""
    source = "".join(path.read_text() for path in MODULES)
    documented = set(re.findall(r"`(betastream_\w+)`", (ROOT / "docs/metrics.md").read_text()))
    assert len(documented) > 50
    assert {name: source.count(f'"{name}"') for name in documented} == dict.fromkeys(documented, 1)


def test_the_page_and_the_report_name_every_flag_alike():
    names = re.findall(r'^  (\w+): {\n    name: "(.*)",', (PACKAGE / "serve/page/flags.js").read_text(), re.MULTILINE)
    assert dict(names) == FLAG_WORDS and set(FLAG_WORDS) == set(FLAGS)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_the_manuals_links_lead_somewhere():
    broken = []
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]:
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append((page.name, path, anchor))
    assert broken == []
