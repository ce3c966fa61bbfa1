"""What can go wrong. Every failure names its object, its cause and its remedy."""

from dataclasses import dataclass, replace
from typing import Any

# The codes of failures that are no one object's fault.
OUTAGES = frozenset(
    {
        "bad_key",
        "destination_busy",
        "destination_denied",
        "destination_failed",
        "destination_full",
        "destination_unreachable",
        "no_credentials",
        "spark_unavailable",
        "unauthenticated",
        "unreachable",
    }
)
# Their reasons repeat BigQuery, Arrow or Spark, which quote the value that they failed on.
_MAY_QUOTE = frozenset({"bad_answer", "invalid", "spark_failed", "unreadable_rows"})


@dataclass(frozen=True)
class Problem:
    """A failure that stopped one object and nothing else. `code` is stable; the prose is not."""

    object: str
    code: str
    reason: str
    remedy: str

    def unquoted(self, remedy: str) -> "Problem":
        """Fit to be stored, by a job that reads rows. `remedy` says where to see what is withheld."""
        if self.code not in _MAY_QUOTE:
            return self
        return replace(self, reason="It could not be read, and the error may quote a value.", remedy=remedy)


class BqkeepError(Exception):
    """The root of every error that bqkeep raises on purpose."""

    def __init__(self, object: str, code: str, reason: str, remedy: str) -> None:
        super().__init__(f"{object}: {reason} {remedy}".strip())
        self.object = object
        self.code = code
        self.reason = reason
        self.remedy = remedy
        # Further problems that were found together with this one.
        self.others: tuple[Problem, ...] = ()

    def __reduce__(self) -> tuple[Any, ...]:
        # Errors cross process boundaries on a cluster.
        return type(self), (self.object, self.code, self.reason, self.remedy)

    @property
    def problem(self) -> Problem:
        return Problem(self.object, self.code, self.reason, self.remedy)


class SettingsError(BqkeepError):
    """Bad arguments or settings. Nothing was done."""


class NotFoundError(BqkeepError):
    """The catalog has nothing under the given key."""


class CatalogError(BqkeepError):
    """The catalog database cannot be read or written."""


class BigQueryError(BqkeepError):
    """Google refused a call, or could not be reached."""


def missing_extra(extra: str, purpose: str) -> SettingsError:
    return SettingsError(
        purpose,
        "missing_extra",
        f"The '{extra}' extra is not installed.",
        f"Install it with: pip install 'bqkeep[{extra}]' (in a checkout: pip install '.[{extra}]').",
    )
