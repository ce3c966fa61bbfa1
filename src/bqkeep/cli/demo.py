"""`demo`."""

import os
import shlex
import shutil
import signal
import sys
import tempfile
from contextlib import ExitStack, redirect_stdout
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

import typer

from bqkeep.cli import options
from bqkeep.cli.output import EXIT_INTERRUPTED, EXIT_PARTIAL, print_json, print_problems, say, tell
from bqkeep.cli.process import leave
from bqkeep.model.errors import SettingsError, missing_extra

_DEMO_MODULES = ("duckdb", "fastapi")
# The variables that would lend the demo the user's own tokens, certificates or hosts.
_USERS_OWN = ("BQKEEP_ACCESS_TOKEN", "BQKEEP_ADMIN_TOKEN", "GOOGLE_")
_LOOPBACK = "127.0.0.1"


def demo(
    no_serve: Annotated[bool, typer.Option("--no-serve", help="End without serving the web pages.")] = False,
    home: Annotated[
        Path | None,
        typer.Option(
            "--home", metavar="DIR", help="An empty folder to work in. By default, a temporary one."
        ),
    ] = None,
    as_json: options.Json = False,
    verbose: options.Verbose = False,
) -> None:
    """Watch data break and come back, on a local stand-in for BigQuery. No account is needed."""
    if not all(map(find_spec, _DEMO_MODULES)):
        raise missing_extra("demo", "bqkeep demo")
    _check_empty(home)
    _stay_on_this_machine()
    options.set_verbosity(verbose)
    serves = sys.stdout.isatty() and not (no_serve or as_json)
    try:
        with ExitStack() as cleanup, ExitStack() as resources:
            folder = _borrow(home, cleanup)
            from bqkeep.cli.tour import Tour

            tour = Tour(folder, resources)
            resources.callback(_ignore_ctrl_c)
            with redirect_stdout(sys.stderr if as_json else sys.stdout):
                tour.run()
                print_problems(tour.problems)
                _say_what_next(folder, serves)
            if home or not serves:
                cleanup.pop_all()
            if serves:
                _serve(folder)
    except KeyboardInterrupt:
        tell("Interrupted.")
        leave(EXIT_INTERRUPTED)
    if as_json:
        print_json({"home": folder, "problems": tour.problems})
    if tour.problems:
        raise typer.Exit(EXIT_PARTIAL)


def _say_what_next(home: Path, serves: bool) -> None:
    program = Path(sys.argv[0]).absolute()
    variables = {"BQKEEP_HOME": shlex.quote(str(home)), "no_proxy": _LOOPBACK}
    if shutil.which("bqkeep") != str(program):
        variables["PATH"] = f'{shlex.quote(str(program.parent))}:"$PATH"'
    say("\nOn a real project:")
    say("  gcloud auth application-default login && bqkeep scan --project YOUR_PROJECT")
    if serves:
        say("To run commands on the shop, the pages' restores too, start another terminal with:")
        say(f"  export {' '.join(f'{name}={value}' for name, value in variables.items())}")
    else:
        say("The stand-in ends here. Its catalog stays, to browse:")
        say(f"  {shlex.join([sys.argv[0], 'serve', '--no-schedule', '--home', str(home)])}")


def _serve(home: Path) -> None:
    from bqkeep.web.server import serve

    serve(
        home, port=0, on_ready=lambda at: say(f"\nBrowse the catalog at {at.link} (Ctrl-C stops it)", "bold")
    )


def _check_empty(home: Path | None) -> None:
    if home and (home.is_file() or any(path.is_symlink() or not path.is_dir() for path in home.rglob("*"))):
        reason = "The demo would mix its made-up data with what is here."
        raise SettingsError(str(home), "bad_home", reason, "Give an empty folder, or leave out --home.")


def _borrow(given: Path | None, cleanup: ExitStack) -> Path:
    """A folder for the demo: never the user's own home, whatever BQKEEP_HOME says.

    `cleanup` leaves it as it was found.
    """
    folder = given.absolute() if given else Path(tempfile.mkdtemp(prefix="bqkeep-demo-"))
    found = {folder, *folder.rglob("*")} if given and folder.exists() else set()
    cleanup.callback(_remove_new, folder, found)
    cleanup.callback(_ignore_ctrl_c)
    return folder


def _ignore_ctrl_c() -> None:
    """A second one would leave the sandbox half stopped, or the folder half removed."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)


def _remove_new(path: Path, found: set[Path]) -> None:
    if path in found:
        for child in list(path.iterdir()):
            _remove_new(child, found)
    elif path.is_dir():
        shutil.rmtree(path, ignore_errors=True)
    else:
        path.unlink(missing_ok=True)


def _stay_on_this_machine() -> None:
    for name in [name for name in os.environ if name.startswith(_USERS_OWN)]:
        del os.environ[name]
    os.environ |= {"NO_GCE_CHECK": "true", "AWS_EC2_METADATA_DISABLED": "true"}
    for name in ("no_proxy", "NO_PROXY", "no_grpc_proxy"):
        os.environ[name] = _LOOPBACK
