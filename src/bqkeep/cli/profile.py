"""`profile`."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

import typer

from bqkeep.cli import options
from bqkeep.cli.options import Invocation
from bqkeep.cli.output import moment, number, print_table, progress_bar, say, shortened, size
from bqkeep.model.errors import SettingsError
from bqkeep.model.narration import counted
from bqkeep.model.profile_figures import bars, computed, exact
from bqkeep.model.sizes import parse_bytes

if TYPE_CHECKING:
    from bqkeep.model.profiles import FieldProfile, Lengths, PlannedProfile, Profile, ProfileReport

_BARS = "▁▂▃▄▅▆▇█"
_METHODS = {
    "whole": "read whole",
    "rows": "random rows",
    "blocks_then_rows": "random rows of random blocks",
    "blocks": "random blocks",
}
_VALUES_SHOWN = 3
_VALUE_WIDTH = 24


def profile(
    call: Invocation,
    keys: Annotated[
        list[str] | None,
        typer.Argument(metavar="KEY", help="Tables, fields or prefixes. By default, profile.filter."),
    ] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Print the SQL and its price, for free.")
    ] = False,
    full: Annotated[bool, typer.Option("--full", help="Profile unchanged tables too.")] = False,
    max_bytes_billed: Annotated[
        str | None,
        typer.Option(
            "--max-bytes-billed", metavar="SIZE", help="The most to bill; 0 allows only free reads."
        ),
    ] = None,
    codes: options.Connections = None,
    project: options.Project = None,
) -> None:
    """Compute column statistics, within a budget."""
    try:
        budget = None if max_bytes_billed is None else parse_bytes(max_bytes_billed)
    except ValueError as error:
        raise SettingsError("--max-bytes-billed", "bad_arguments", "It cannot be read.", str(error)) from None
    with progress_bar() as progress:
        report = call.keep.profile(
            *(keys or ()),
            codes=codes or (),
            project=project,
            dry_run=dry_run,
            full=full,
            max_bytes_billed=budget,
            progress=progress,
        )
    # Stopping at the budget is what was asked for, so it is no failure.
    failed = any(problem.code != "over_budget" for problem in report.problems)
    done = report.profiles or report.unchanged or (dry_run and report.plans)
    call.finish(report, print_report, failed=failed and not done)


def print_report(report: "ProfileReport") -> None:
    if report.dry_run:
        _print_plans(report)
    for one in report.profiles:
        say(one.key, "bold")
        print_profile(one)
        say()
    if report.unchanged:
        say(
            f"{counted(len(report.unchanged), 'table')} unchanged: `bqkeep show KEY` prints the last profile."
        )
    if not report.dry_run:
        say(f"Profiled {counted(len(report.profiles), 'table')}, and billed {size(report.bytes_billed)}.")


def print_profile(profile: "Profile") -> None:
    total = "" if profile.rows is None else f" of {number(profile.rows)}"
    rows = f"{number(profile.sampled_rows)}{total} rows of {profile.table}"
    how = f"{_METHODS[profile.method]}; billed {size(profile.bytes_billed)}"
    say(f"Profile of {moment(profile.time)}: {rows}, {how}.")
    if profile.partitions:
        say(f"Only {_partitions(profile.partitions)}.")
    if profile.left_out:
        say(f"Left out as protected: {', '.join(profile.left_out)}.")
    if profile.estimated:
        say("These are estimates: every figure describes the sample.", "yellow")
    headings = ("Field", "Null", "Distinct", "Min", "Max", "Mean", "Histogram", "Details")
    print_table(headings, map(_field_row, profile.fields), right=("Null", "Distinct", "Mean"))


def _print_plans(report: "ProfileReport") -> None:
    left_out = {problem.object for problem in report.problems}
    for plan in report.plans:
        fate = "; left out" if plan.key in left_out else ""
        say(f"{plan.key}: {_METHODS[plan.method]}, {_price([plan])}{fate}", "bold")
        if plan.sql:
            say(plan.sql)
            say()
    admitted = [plan for plan in report.plans if plan.key not in left_out]
    say(f"Would profile {counted(len(admitted), 'table')}: {_price(admitted)}.")


def _price(plans: "Sequence[PlannedProfile]") -> str:
    total = sum(plan.estimated_bytes or 0 for plan in plans)
    dollars = sum(plan.estimated_dollars or 0 for plan in plans)
    known = f"{size(total)} (${dollars:,.4f})"
    if all(plan.estimated_bytes is not None for plan in plans):
        return known if total else "free"
    unknown = "an unknown amount within the budget"
    return f"{known}, and {unknown}" if total else unknown


def _partitions(ids: Sequence[str]) -> str:
    return f"partition {ids[0]}" if len(ids) == 1 else f"{len(ids):,} partitions, {ids[0]} to {ids[-1]}"


def _field_row(field: "FieldProfile") -> tuple[str, ...]:
    width = _VALUE_WIDTH if field.kind == "text" else 100
    return (
        field.path,
        _percent(field.null_share),
        number(field.distinct),
        *("" if end is None else shortened(exact(end), width) for end in (field.min, field.max)),
        "" if field.mean is None else computed(field.mean, field),
        _sparkline(field),
        "; ".join(_details(field)),
    )


def _details(field: "FieldProfile") -> list[str]:
    repeating = [one for one in field.top[:_VALUES_SHOWN] if one.count > 1]
    details = (
        field.array_lengths and _lengths("items", field.array_lengths),
        field.box and f"median {computed(field.box.median, field)}",
        field.nans and f"{number(field.nans)} NaN",
        field.infinities and f"{number(field.infinities)} infinite",
        field.true_share is not None and f"{_percent(field.true_share)} true",
        field.lengths and _lengths("length", field.lengths),
        ", ".join(f"'{shortened(one.value, _VALUE_WIDTH)}' ({number(one.count)})" for one in repeating),
    )
    return [str(detail) for detail in details if detail]


def _lengths(what: str, lengths: "Lengths") -> str:
    span = number(lengths.min) + (f"-{number(lengths.max)}" if lengths.max > lengths.min else "")
    return f"{what} {span}" + (f", {_percent(lengths.empty_share)} empty" if lengths.empty_share else "")


def _sparkline(field: "FieldProfile") -> str:
    """A histogram as one line of bars. Only an empty bin is blank."""
    return "".join(_BARS[math.ceil(bar.height * len(_BARS)) - 1] if bar.count else " " for bar in bars(field))


def _percent(share: float | None) -> str:
    """A share as a percentage, never rounded to none or to all."""
    if share is None:
        return ""
    return f"{share:.0%}" if share in (0, 1) else f"{min(max(share, 0.001), 0.999):.1%}"
