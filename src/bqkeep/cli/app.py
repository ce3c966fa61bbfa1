"""The commands, in the order that `--help` lists them."""

from collections import Counter
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from bqkeep.cli import (
    catalog,
    copies,
    cost,
    demo,
    erase,
    export,
    history,
    mcp,
    profile,
    publish,
    report,
    restore,
    scan,
    serve,
    setup,
    show,
    usage,
)
from bqkeep.cli.options import with_shared_options
from bqkeep.cli.process import guarded

app = typer.Typer(no_args_is_help=True, rich_markup_mode=None, pretty_exceptions_enable=False)


class _Command(TyperCommand):
    """Refuses a second value for an option that takes one. Click would keep the last, and so lift a limit."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        *_, given = self.make_parser(ctx).parse_args(list(args))
        for option, times in Counter(given).items():
            takes_one = not option.multiple and not getattr(option, "is_flag", True)
            if times > 1 and takes_one and not ctx.resilient_parsing:
                ctx.fail(f"{option.opts[0]} is given {times} times, and takes one value. Give it once.")
        return super().parse_args(ctx, args)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"bqkeep {version('bqkeep')}")
        raise typer.Exit


@app.callback()
def bqkeep(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Know what is in BigQuery and what changed, and keep a verified copy outside it."""


app.command(cls=_Command)(guarded(demo.demo))
for command in (
    setup.init,
    setup.check,
    scan.scan,
    catalog.ls,
    show.show,
    catalog.search,
    history.changes,
    report.report,
    catalog.lineage,
    usage.usage,
    cost.cost,
    publish.publish,
    profile.profile,
    export.export,
    copies.status,
    copies.versions,
    copies.verify,
    restore.restore,
    erase.erase,
    serve.serve,
    mcp.mcp,
    scan.forget,
):
    app.command(cls=_Command)(guarded(with_shared_options(command)))
