"""A home and its connections. Importing this is cheap: the parsers load when a file is read."""

import os
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from bqkeep.config.connection import Access, Connection, Endpoints, ProfileSettings
from bqkeep.config.names import check_code, check_project, emulator_url
from bqkeep.config.text import suggest
from bqkeep.model.errors import Problem, SettingsError

if TYPE_CHECKING:
    from bqkeep.config.connection_file import ConnectionFile

CONNECTIONS = "connections"


@dataclass(frozen=True)
class Loaded:
    """The connections that were read, and a problem for each file that could not be used."""

    connections: tuple[Connection, ...]
    problems: tuple[Problem, ...]


def locate_home(given: Path | str | None) -> Path:
    """The home: `given`, BQKEEP_HOME, a current folder with connections/, or the user's data folder."""
    if chosen := given or os.environ.get("BQKEEP_HOME"):
        return Path(os.path.expanduser(chosen)).absolute()  # noqa: PTH111 (Path's raises for an unknown user)
    if Path(CONNECTIONS).is_dir():
        return Path.cwd()
    import platformdirs

    return platformdirs.user_data_path("bqkeep", appauthor=False)


def connection_files(home: Path) -> list[Path]:
    """The connection files, by name. Hidden files, which editors and macOS leave behind, are left out."""
    folder = home / CONNECTIONS
    try:
        files = sorted(folder.iterdir())
    except FileNotFoundError:
        return []
    except OSError as error:
        reason = f"The folder cannot be read: {error.strerror}."
        raise SettingsError(
            str(folder), "unreadable_file", reason, "Check --home and its permissions."
        ) from None
    return [file for file in files if file.suffix.lower() == ".conf" and not file.name.startswith(".")]


def read_code(file: Path) -> str | None:
    """The file's `code`, with no secret manager or network; None if that cannot tell it."""
    from bqkeep.config.hocon import read_hocon

    try:
        code = read_hocon(file).get("code")
        return check_code(code.strip()) if isinstance(code, str) else None
    except (SettingsError, ValueError):
        return None


def is_disabled(file: Path) -> bool:
    """Whether a file is switched off; False if telling would take a secret manager or the network."""
    from bqkeep.config.hocon import read_hocon

    try:
        return str(read_hocon(file).get("enabled")).strip().lower() in ("false", "f", "no", "n", "off", "0")
    except SettingsError:
        return False


def load_connections(
    home: Path, codes: Sequence[str] = (), *, offline: bool = False, sending: bool = True
) -> Loaded:
    """Every enabled connection, or just those of `codes`; naming an unknown or disabled one is an error."""
    by_code, problems = _open_files(home, codes, offline, sending)
    if codes:
        for code in codes:
            if code not in by_code:
                raise _unknown_code(code, home, list(by_code), problems)
        by_code, problems = {code: by_code[code] for code in codes}, []
    connections = []
    for code, files in by_code.items():
        if code and len(files) > 1:
            problems.extend(_duplicate(code, path, list(files)) for path in files)
            continue
        for path, file in files.items():
            try:
                if file.enabled():
                    connections.append(file.connection())
                    continue
            except SettingsError as error:
                problems.append(error.problem)
                continue
            if codes:
                remedy = "Set enabled = true to use it."
                raise SettingsError(str(path), "disabled", f"The connection {code} is disabled.", remedy)
    return Loaded(tuple(connections), tuple(problems))


def project_connection(project: str) -> Connection:
    """What `--project` stands for: one project, Application Default Credentials and no other setting."""
    try:
        check_project(project)
    except ValueError as error:
        raise SettingsError("--project", "bad_project", "This is not a project id.", str(error)) from None
    access = Access(endpoints=Endpoints(rest=emulator_url()))
    return Connection(project, project, project, access=access, profile=ProfileSettings(access))


def _open_files(
    home: Path, codes: Sequence[str], offline: bool, sending: bool
) -> tuple[dict[str, dict[Path, "ConnectionFile"]], list[Problem]]:
    """Files by their code, which is empty if they have none."""
    from bqkeep.config.connection_file import ConnectionFile
    from bqkeep.config.hocon import read_hocon

    paths = connection_files(home)
    if codes:
        # Where a file's code is itself a secret, it is fetched only if no other file has the code wanted.
        plain_codes = {path: read_code(path) for path in paths}
        if set(codes) <= set(plain_codes.values()):
            paths = [path for path in paths if plain_codes[path] in codes]
    by_code: dict[str, dict[Path, ConnectionFile]] = defaultdict(dict)
    problems = []
    for path in paths:
        try:
            file = ConnectionFile(read_hocon(path), path, home, offline=offline, sending=sending)
            by_code[file.code() or ""][path] = file
        except SettingsError as error:
            problems.append(error.problem)
    return dict(by_code), problems


def _duplicate(code: str, file: Path, files: list[Path]) -> Problem:
    others = ", ".join(other.name for other in files if other != file)
    reason = f"code {code} is also the code of {others}."
    return Problem(str(file), "duplicate_code", reason, "Give each file its own code, or remove one.")


def _unknown_code(code: str, home: Path, known: list[str], problems: list[Problem]) -> SettingsError:
    known = sorted(filter(None, known))
    remedy = f"{suggest(code, known)}The codes are: {', '.join(known)}." if known else "Run: bqkeep init"
    for problem in problems:
        remedy += f" This file could not be read: {problem.object}: {problem.reason} {problem.remedy}"
    return SettingsError(
        code, "unknown_connection", f"No file in {home / CONNECTIONS} has this code.", remedy
    )
