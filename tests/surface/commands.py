"""The commands, their flags and their JSON keys."""

import typer

import bqkeep
from bqkeep.cli.app import app
from tests.surface import docs, python

_REPORTS = (
    "check",
    "scan",
    "show",
    "lineage",
    "publish",
    "profile",
    "export",
    "status",
    "verify",
    "restore",
    "erase",
)
_LISTS = {"ls": [], "search": ["orders"], "changes": []}


def flags():
    top = typer.main.get_command(app)
    found = set()
    for name, command in [("bqkeep", top), *((f"bqkeep {name}", one) for name, one in top.commands.items())]:
        options = [one for one in command.params if one.param_type_name == "option"]
        found |= {name, *(f"{name} {flag}" for one in options for flag in one.opts + one.secondary_opts)}
        found |= {f"{name} (argument {place + 1})" for place in range(len(command.params) - len(options))}
    return found


def json_keys(home):
    """Commands that wrap `Keep`'s answer are run, on a scanned home. This ends by erasing its history."""
    keys = {name: python.result_keys(name) for name in _REPORTS}
    keys["publish"] |= python.result_keys("publish_sql")
    # No annotation has the keys of this map.
    source = docs.source()
    keys["show"] |= {f"options.{key}" for key in docs.row("commands", "options") if f'"{key}"' in source}
    for name, arguments in _LISTS.items():
        printed = set(home.json(name, *arguments))
        keys[name] = printed.union(*(python.result_keys(name, key) for key in printed - {"problems"}))
    keys["ls"] |= set(home.json("ls", "--fields")) | python.keys(bqkeep.FieldSummary, "fields[]")
    for name in ("show", "lineage"):
        keys[name] |= set(home.json(name, "c/shop/orders"))
    keys["init"] = set(home.json("init", "--project", "acme-other"))
    (home.path / "connections" / "c.conf").unlink()
    keys["forget"] = set(home.json("forget", "c"))
    problem = python.keys(bqkeep.Problem, "problems[]")
    return {
        f"bqkeep {name} --json {key}"
        for name, own in keys.items()
        for key in own | (problem if "problems" in own else set())
    }
