"""Questions to BigQuery whose answers a copy can do without. They never fail an export."""

import threading
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from enum import Enum
from typing import Any, TypeVar

from bqkeep.bigquery import definitions as rest
from bqkeep.bigquery.session import Session
from bqkeep.copy.definitions.documents import Json, canonical, stable
from bqkeep.model.errors import BqkeepError
from bqkeep.model.narration import some_of
from bqkeep.model.refs import DatasetRef, TableRef

T = TypeVar("T")

# The parts of a table's definition.
RESOURCE, GRANTS, ROW_POLICIES = "resource", "grants", "row_policies"

_THREADS = 24
# A right may be lacking on one table alone. After this many denials in a row, it is on their dataset.
_DENIALS_IN_A_ROW = 3


class Lack(Enum):
    """Why there is no answer."""

    GONE = "gone"
    UNREAD = "unread"


def known(answer: T | Lack) -> T | None:
    return None if isinstance(answer, Lack) else answer


def is_unread(answer: object) -> bool:
    """Whether all or part of it is worth asking for again."""
    policies = answer if isinstance(answer, list) else ()
    return answer is Lack.UNREAD or any(one.get(GRANTS, ()) is None for one in policies)


def may_have_row_policies(resource: Json) -> bool:
    if resource.get("type") == "EXTERNAL":
        return bool((resource.get("externalDataConfiguration") or {}).get("connectionId"))
    return resource.get("type") not in ("VIEW", "MATERIALIZED_VIEW")


class _Gate:
    """Lets calls through one at a time until one is answered, and none once that is plainly hopeless."""

    def __init__(self) -> None:
        self._turn = threading.Lock()
        self._answered = False
        self._denials = 0

    def call(self, function: Callable[[], T]) -> T | Lack:
        with self._turn:
            if self._denials >= _DENIALS_IN_A_ROW:
                return Lack.UNREAD
            if not self._answered:
                return self._try(function)
        return self._try(function)

    def _try(self, function: Callable[[], T]) -> T | Lack:
        try:
            answer = function()
        except BqkeepError as error:
            if error.code == "not_found":
                return Lack.GONE
            # Any other failure has been retried already, or would be the same for the next table.
            self._denials += 1 if error.code == "access_denied" else _DENIALS_IN_A_ROW
            self._answered = False
            raise
        self._answered, self._denials = True, 0
        return answer


class Asker:
    """Asks each question once, and remembers what could not be read."""

    def __init__(self, session: Session) -> None:
        self.session = session
        self._pool = ThreadPoolExecutor(_THREADS, thread_name_prefix="bqkeep-definitions")
        self._lock = threading.Lock()
        self._asked: dict[tuple[str, TableRef], Future[Any]] = {}
        self._gates: dict[tuple[str, DatasetRef], _Gate] = defaultdict(_Gate)
        self._errors: dict[str, BqkeepError] = {}
        self._unread: dict[str, Counter[DatasetRef]] = defaultdict(Counter)

    def close(self) -> None:
        self._pool.shutdown(wait=False, cancel_futures=True)

    def ask(self, what: str, dataset: DatasetRef, function: Callable[[], T]) -> T | Lack:
        """`what` names the kind of question, for the note."""
        with self._lock:
            gate = self._gates[what, dataset]
        try:
            answer = gate.call(function)
        except BqkeepError as error:
            self._errors.setdefault(what, error)
            answer = Lack.UNREAD
        if answer is Lack.UNREAD:
            with self._lock:
                self._unread[what][dataset] += 1
        return answer

    def parts(self, ref: TableRef, parts: Iterable[str]) -> dict[str, Future[Any]]:
        """Starts to read these parts of a table's definition, unless that has begun."""
        with self._lock:
            for part in (parts := list(parts)):
                if (part, ref) not in self._asked:
                    self._asked[part, ref] = self._pool.submit(self._read, part, ref)
            return {part: self._asked[part, ref] for part in parts}

    @property
    def notes(self) -> list[str]:
        """One at most."""
        if not self._unread:
            return []
        kinds = sorted(self._unread)
        lacking = "; ".join(f"{what} in {some_of(sorted(self._unread[what]))}" for what in kinds)
        remedies = " ".join(dict.fromkeys(_remedy(what, self._errors[what]) for what in kinds))
        reason = self._errors[kinds[0]].reason
        return [f"Not read, and so recorded as unknown: {lacking}. {reason} {remedies}"]

    def _read(self, part: str, ref: TableRef) -> Json | list[Json] | Lack:
        if part == RESOURCE:
            return self.ask(
                "definitions of tables", ref.parent, lambda: rest.table_resource(self.session, ref)
            )
        if part == GRANTS:
            return _sorted(self.ask("grants", ref.parent, lambda: rest.table_grants(self.session, ref)))
        policies = self.ask("row policies", ref.parent, lambda: rest.row_policies(self.session, ref))
        return policies if isinstance(policies, Lack) else [self._with_grantees(ref, one) for one in policies]

    def _with_grantees(self, ref: TableRef, policy: Json) -> Json:
        name = rest.policy_id(policy)
        grants = self.ask(
            "grantees of row policies", ref.parent, lambda: rest.row_policy_grants(self.session, ref, name)
        )
        return {RESOURCE: stable(policy), GRANTS: known(_sorted(grants))}


def _remedy(what: str, error: BqkeepError) -> str:
    """The one predefined role that shows row policies would also let a nightly account delete the tables."""
    if what.endswith("row policies") and error.code == "access_denied":
        return "Grant a custom role with bigquery.rowAccessPolicies.list and .getIamPolicy."
    return error.remedy


def _sorted(bindings: list[Json] | Lack) -> list[Json] | Lack:
    return bindings if isinstance(bindings, Lack) else sorted(bindings, key=canonical)
