"""The manual keeps up with the product."""

import re
from dataclasses import fields
from pathlib import Path

import pytest
import typer.main

import bqkeep
from bqkeep.api.questions import Questions
from bqkeep.cli.app import app
from bqkeep.model.results import FieldDetails
from bqkeep.scan.report import ScanSummary

ROOT = Path(__file__).parents[2]
COMMANDS = typer.main.get_command(app).commands
SECTIONS = dict(
    re.findall(r"^## (.*)\n((?:(?!## ).*\n)*)", (ROOT / "docs/commands.md").read_text(), re.MULTILINE)
)


def flags_in(text):
    return set(re.findall(r"`(--?[a-z][a-z-]*)", text))


@pytest.mark.parametrize("name", COMMANDS)
def test_the_reference_has_each_option_and_no_other(name):
    options = {flag for parameter in COMMANDS[name].params for flag in parameter.opts if flag.startswith("-")}
    everywhere = flags_in(SECTIONS["Every command"])
    for_jobs = flags_in(SECTIONS["Every job"]) if f"`{name}`" in SECTIONS["Every job"] else set()
    assert options == flags_in(SECTIONS[name]) | everywhere | for_jobs


@pytest.mark.parametrize(
    ("command", "result"),
    [
        ("scan", ScanSummary),
        ("ls", bqkeep.TableSummary),
        ("ls", bqkeep.FieldSummary),
        ("show", bqkeep.TableDetails),
        ("show", bqkeep.DatasetDetails),
        ("show", FieldDetails),
        ("search", bqkeep.SearchResult),
        ("changes", bqkeep.Change),
        ("lineage", bqkeep.Lineage),
    ],
)
def test_the_reference_has_each_json_key(command, result):
    assert {field.name for field in fields(result)} <= set(re.findall(r"`(\w+)(?:\[\])?`", SECTIONS[command]))


# What only our own faces call, and `close` and `home`, which the page shows in use.
UNDOCUMENTED = {"close", "home", "now"} | {
    name for name in set(dir(bqkeep.Keep)) - {*vars(bqkeep.Keep), *vars(Questions)} if name[0] != "_"
}


def test_the_python_page_has_each_public_name():
    page = (ROOT / "docs/python.md").read_text()
    public = {name for name in dir(bqkeep.Keep) if not name.startswith("_")}
    assert public >= UNDOCUMENTED
    methods = public - UNDOCUMENTED
    assert [
        name for name in (*bqkeep.__all__, *methods) if not re.search(rf"`(bqkeep\.)?{name}\b", page)
    ] == []


def test_links_lead_somewhere_and_the_readme_lists_every_page():
    pages = list((ROOT / "docs").glob("*.md"))
    for page in (ROOT / "README.md", *pages):
        targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text())
        assert [target for target in targets if not (page.parent / target).exists()] == [], page
    assert [page for page in pages if f"docs/{page.name}" not in (ROOT / "README.md").read_text()] == []


@pytest.mark.parametrize("name", COMMANDS)
def test_an_optional_argument_has_one_pair_of_brackets(name):
    command = COMMANDS[name]
    assert "[[" not in command.get_usage(command.context_class(command))
