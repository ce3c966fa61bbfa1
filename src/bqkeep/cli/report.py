"""`report`."""

import shutil
import textwrap
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated

import typer

from bqkeep.cli import options
from bqkeep.cli.options import Invocation
from bqkeep.cli.output import EXIT_FAILED, say, tell
from bqkeep.model.narration import counted

if TYPE_CHECKING:
    from bqkeep.model.findings import Finding, MorningReport

_WIDEST = 120
_HURT_SHOWN = 4
_INDENT = " " * 12


def report(
    call: Invocation,
    since: Annotated[
        str | None,
        typer.Option("--since", metavar="T", help="What counts as new. By default, the last day."),
    ] = None,
    send: Annotated[
        bool, typer.Option("--send", help="Also deliver what began or ended to report.notify.")
    ] = False,
    exit_code: Annotated[
        bool, typer.Option("--exit-code", help="Exit with 1 on any finding, 3 if a scan missed something.")
    ] = False,
    codes: options.Connections = None,
) -> None:
    """Say what needs a person: late, shrunken, broken or exposed data, worst first."""
    found = call.keep.report(since=since, send=send, codes=codes or ())
    if exit_code:
        gaps = [gap for code in codes or [""] for gap in call.keep.scan_gaps(code)]
        # A failed scan is a finding, and a connection with no scan is a problem already.
        gaps = [gap for gap in gaps if gap.code == "scan_incomplete"]
        found = replace(found, problems=tuple(dict.fromkeys((*found.problems, *gaps))))
    call.finish(found, print_findings)
    if exit_code and found.findings:
        raise typer.Exit(EXIT_FAILED)


def print_findings(found: "MorningReport") -> None:
    width = min(_WIDEST, shutil.get_terminal_size((_WIDEST, 0)).columns)
    for finding in found.findings:
        say(f"{finding.kind:<{len(_INDENT)}}{finding.key}{' (new)' if finding.new else ''}", "bold")
        for text in filter(None, (finding.reason, _people(finding))):
            for line in textwrap.wrap(
                text, max(40, width - len(_INDENT)), break_long_words=False, break_on_hyphens=False
            ):
                say(_INDENT + line)
    say(_summary(found))
    for one in found.deliveries:
        if one.began or one.ended:
            where = f"URL {one.url} ({one.service}) of {one.connection}"
            tell(f"Sent to {where}: {one.began:,} new, {one.ended:,} ended.")


def _people(finding: "Finding") -> str:
    by = "By" if finding.kind in ("broke", "exposed") else "Written by"
    parts = [f"{by} {finding.by}."] if finding.by else []
    # An expiry's reason names them.
    if (hurts := finding.hurts) and finding.kind != "expiring":
        more = f" and {len(hurts) - _HURT_SHOWN:,} more" if len(hurts) > _HURT_SHOWN else ""
        parts.append(f"Hurts {', '.join(hurts[:_HURT_SHOWN])}{more}.")
    return " ".join(parts)


def _summary(found: "MorningReport") -> str:
    learning = len(found.learning)
    total = counted(len(found.findings), "finding") if found.findings else "No findings"
    # Views, datasets and dropped tables have findings too, so the findings are not "among" these.
    watched = f"{total}. Watching the writes of {counted(found.tables, 'table')}."
    return (
        f"{watched} Still learning {learning:,} of them, which may be late or odd unnoticed."
        if learning
        else watched
    )
