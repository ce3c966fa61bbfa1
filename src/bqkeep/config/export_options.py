"""Export's options. The command's flags, the items of `exports` and the Glue arguments are made from these.

A new option is a field here, and a keyword of `Keep.export`. `bqkeep --help` loads this module, so parsers
are imported where they are used.
"""

import os
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from datetime import date, datetime
from typing import Annotated, Any, NamedTuple, Self

from bqkeep.model.errors import SettingsError
from bqkeep.model.sizes import parse_bytes

DEFAULT_MAX_BYTES = 10**12


def spelled(name: str) -> str:
    """An option as the command spells it."""
    return "NAME" if name == "names" else "--" + name.replace("_", "-")


def refusal(name: str, reason: str, remedy: str) -> SettingsError:
    """The error for the option `name`, which it spells as the command does."""
    return SettingsError(spelled(name), "bad_arguments", reason, remedy)


def option_of(error: SettingsError) -> str:
    """The name that `refusal` was given, for those who spell it otherwise."""
    return next(name for name in OPTIONS if spelled(name) == error.object)


class Option(NamedTuple):
    """How an option is shown and read. `read` takes what people give, or its own result; else ValueError."""

    metavar: str | None
    read: Callable[[Any], Any]
    help: str
    repeats: bool = False

    @property
    def is_flag(self) -> bool:
        return self.metavar is None

    def parse(self, value: object) -> Any:
        if not self.repeats:
            return self.read(value)
        items = value if isinstance(value, list | tuple) else [value]
        parts = (part for item in items for part in (item.split(",") if isinstance(item, str) else [item]))
        return tuple(dict.fromkeys(map(self.read, parts)))


def _text(value: object) -> str:
    if not isinstance(value, str):
        raise ValueError(f"It takes text, and not a value of type {type(value).__name__}.")
    # As an unset variable gives. Taking it for no value could copy a whole dataset, or leave out a key.
    if not value.strip():
        raise ValueError("A value is empty.")
    return value.strip()


def _location(value: object) -> str:
    path = os.fspath(value) if isinstance(value, os.PathLike) else value
    if not isinstance(path, str) or not path.strip():
        raise ValueError("It takes a path on this machine, or s3://bucket/prefix.")
    return path


def _flag(value: object) -> bool:
    if (text := str(value).strip().lower()) not in ("true", "false"):
        raise ValueError(f"{value!r} is neither true nor false.")
    return text == "true"


def _size(value: object) -> int:
    text = str(int(value) if isinstance(value, float) and value.is_integer() else value)
    if not (size := parse_bytes(text)) and re.search("[1-9]", text):
        raise ValueError(f"{text!r} is less than a byte. Give it a unit, as in 0.5TB.")
    return size


def _date(value: object) -> date:
    from bqkeep.config.windows import parse_date

    if isinstance(value, datetime):
        return value.date()
    return value if isinstance(value, date) else parse_date(_text(value))


def _table(value: object) -> str:
    from bqkeep.config.names import split_key, split_name

    (split_key if "/" in (text := _text(value)) else split_name)(text)
    return text


def _exclusion(value: object) -> str:
    from bqkeep.config.names import check_exclusion

    return check_exclusion(_text(value))


def _dataset(value: object) -> str:
    from bqkeep.config.names import split_dataset

    split_dataset(text := _text(value))
    return text


def _one_dataset(value: object) -> str:
    from bqkeep.config.names import is_glob

    if is_glob(text := _dataset(value)):
        raise ValueError(f"{text!r} is a glob, and not one dataset's name.")
    return text


def read_database(value: object) -> str:
    """A Glue database's name, in which `{dataset}` stands for each table's dataset."""
    if not re.fullmatch(r"[A-Za-z0-9_-]{1,255}", (text := _text(value)).replace("{dataset}", "d")):
        raise ValueError(
            f"Athena cannot take {text!r}: a name has only letters, digits, _, - and {{dataset}}."
        )
    return text


def _rule(value: object) -> str:
    from bqkeep.config.keep_policy import read_rule

    return read_rule(value)


def _choice(*choices: str, help: str) -> Option:
    def read(value: object) -> str:
        if (text := _text(value)) not in choices:
            raise ValueError(f"{text!r} is not {' or '.join(choices)}.")
        return text

    return Option("|".join(choices), read, help)


@dataclass(frozen=True)
class ExportOptions:
    """What a user asks of one export. Making one reads each value into its type, or raises SettingsError."""

    names: Annotated[
        tuple[str, ...],
        Option("NAME", _table, "dataset.table, dataset.stem_* for shards, a glob, or a key.", True),
    ] = ()
    to: Annotated[str | None, Option("URL", _location, "A folder, or s3://bucket/prefix.")] = None
    tables: Annotated[str | None, Option("FILE", _location, "A tables file, on disk or in S3.")] = None
    dataset: Annotated[
        tuple[str, ...],
        Option("NAME", _dataset, "The dataset of bare names. Alone, all its tables; may be repeated.", True),
    ] = ()
    all: Annotated[bool, Option(None, _flag, "Every dataset of the connection.")] = False
    exclude: Annotated[
        tuple[str, ...],
        Option("GLOB", _exclusion, "Leave out these tables or datasets; may be repeated.", True),
    ] = ()
    today: Annotated[date | None, Option("DATE", _date, "The day that windows count back from.")] = None
    dry_run: Annotated[bool, Option(None, _flag, "Show the plan and its cost.")] = False
    full: Annotated[bool, Option(None, _flag, "Copy unchanged units too.")] = False
    checksums: Annotated[
        bool, Option(None, _flag, "Ask by a billed query which units differ, and read only those.")
    ] = False
    prune: Annotated[
        bool, Option(None, _flag, "Leave out of the new version what BigQuery no longer has.")
    ] = False
    forget: Annotated[
        bool, Option(None, _flag, "Copy nothing, and have verify stop expecting these names.")
    ] = False
    new_copy: Annotated[
        bool, Option(None, _flag, "Start afresh where a copy that exports names has gone.")
    ] = False
    keep: Annotated[
        tuple[str, ...],
        Option(
            "POLICY", _rule, "The versions to keep: 30d at first, weekly=12, all or 0; may be repeated.", True
        ),
    ] = ()
    drop_versions: Annotated[
        bool, Option(None, _flag, "Apply a policy that keeps less, and let held versions go.")
    ] = False
    no_folders: Annotated[bool, Option(None, _flag, "Remove the plain folders, and do without them.")] = False
    folders: Annotated[bool | None, Option(None, _flag, "Have the plain folders again.")] = None
    max_bytes: Annotated[
        int, Option("SIZE", _size, "The most to read: 1TB unless given, 0 for no limit.")
    ] = DEFAULT_MAX_BYTES
    protected_columns: Annotated[
        str | None, _choice("include", "omit", help="What to do with policy-tagged columns.")
    ] = None
    scratch_dataset: Annotated[
        str | None, Option("NAME", _one_dataset, "Where the query of a large view may write.")
    ] = None
    kms_key: Annotated[str | None, Option("KEY", _text, "Encrypt on S3 with this KMS key.")] = None
    secret: Annotated[
        str | None, Option("NAME", _text, "Take Google's key from this AWS Secrets Manager secret.")
    ] = None
    engine: Annotated[
        str, _choice("local", "spark", help="What copies the rows: this process unless given.")
    ] = "local"
    master: Annotated[
        str | None, Option("URL", _text, "Spark's master, if there is no session or spark-submit.")
    ] = None
    glue_database: Annotated[
        str | None,
        Option(
            "NAME", read_database, "Define the tables in this Glue database, for Athena. Takes {dataset}."
        ),
    ] = None

    def __post_init__(self) -> None:
        from bqkeep.config.locations import is_s3

        for name, option in OPTIONS.items():
            if (value := getattr(self, name)) is not None:
                try:
                    object.__setattr__(self, name, option.parse(value))
                except ValueError as error:
                    raise refusal(name, str(error), "Correct it.") from None
        if self.folders and self.no_folders:
            raise refusal("folders", "It contradicts --no-folders.", "Give one of them.")
        if self.forget and (self.prune or self.full or self.exclude):
            remedy = "Leave out --prune, --full and --exclude."
            raise refusal("forget", "It reads and deletes nothing, and takes only names.", remedy)
        if self.to is None:
            return
        if self.master and self.engine != "spark":
            raise refusal("master", "Only Spark takes a master.", "Set the engine to spark, or leave it out.")
        for name, reason in (
            ("kms_key", "Only S3 takes a KMS key."),
            ("glue_database", "Athena reads only S3."),
        ):
            if getattr(self, name) and not is_s3(self.to.strip()):
                raise refusal(name, reason, "Leave it out, or export to s3://.")

    @property
    def names_tables(self) -> bool:
        """Whether it says what to export."""
        return bool(self.names or self.tables or self.dataset or self.all)

    @property
    def wants_folders(self) -> bool | None:
        """None leaves it as the destination remembers."""
        return False if self.no_folders else self.folders

    def updated(self, given: Mapping[str, Any]) -> Self:
        """With `given` in place of these values. None is none, exclusions add up, a dry run stays one."""
        values = {name: value for name, value in given.items() if value not in (None, (), [])}
        if values.keys() & {"folders", "no_folders"}:
            values = {"folders": None, "no_folders": False} | values
        new = replace(self, **values)
        return replace(new, dry_run=new.dry_run or self.dry_run, exclude=(*self.exclude, *new.exclude))


OPTIONS: dict[str, Option] = {
    name: hint.__metadata__[0] for name, hint in ExportOptions.__annotations__.items()
}
