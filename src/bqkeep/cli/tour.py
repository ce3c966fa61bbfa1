"""The demo's story: real jobs, run against the sandbox while its clock goes through some weeks."""

import sys
import textwrap
from contextlib import ExitStack
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

from bqkeep.api.keep import Keep
from bqkeep.cli.output import print_table, progress_bar, say
from bqkeep.cli.prompt import Prompt
from bqkeep.config.private import make_private_folder, write_private_file
from bqkeep.model.errors import Problem
from bqkeep.model.progress import Progress
from bqkeep.model.times import Clock, utc_now
from bqkeep.sandbox import Sandbox
from bqkeep.sandbox.demo.company import Company
from bqkeep.sandbox.demo.dashboard import DASHBOARD_SQL, read_dashboard
from bqkeep.sandbox.demo.workload import Workload

# Nights are counted back from the last, which is 0. The story is of the morning after night 1.
_FIRST_NIGHT, _VIEW_EDITED, _FIRST_EXPORT, _STORY = 16, 6, 3, 1
# Hours before each morning.
_LOADS, _EXPORTS, _PURGE, _RESTORE = 3, 2, 1, -3
_WIDTH = 100
_ORDERS = "demo/shop/orders"

_CONNECTION = """\
# Made by `bqkeep demo`. Its stand-in for BigQuery answers only while the demo runs.
name = "Acme shop (demo)"
code = demo
connector_id = BigQuery
connection.project_id = {project}
endpoints.rest = "{rest}"
endpoints.storage = "{storage}"
usage.enabled = true
publish.table = "{project}.metadata.tables"
profile.filter = "dataset = 'shop'"
exports = [{{ dataset = [shop, analytics], to = "copy" }}]
"""


class Tour:
    def __init__(self, home: Path, resources: ExitStack, clock: Clock = utc_now) -> None:
        self._clock, self._copy = clock, home / "copy"
        # Past mornings begin on the hour, so that no night straddles two dates.
        started = clock()
        self._past_the_hour = started - started.replace(minute=0, second=0, microsecond=0)
        self._go_to(_FIRST_NIGHT + 1, _LOADS)
        self._sandbox = sandbox = resources.enter_context(Sandbox(clock=self._now))
        self._company = Company(sandbox)
        self._workload = Workload(sandbox, self._company.project)
        make_private_folder(home)
        make_private_folder(home / "connections")
        write_private_file(
            home / "connections" / "demo.conf",
            _CONNECTION.format(
                project=self._company.project, rest=sandbox.rest_url, storage=sandbox.storage_url
            ),
        )
        self._keep = resources.enter_context(Keep(home, clock=self._now))
        self._prompt = Prompt(self._keep)
        self.problems = self._prompt.problems

    def run(self) -> None:
        _narrate(
            "A made-up web shop, on a stand-in for BigQuery on this machine. Nothing is sent or billed.",
            "The commands and their output are real.",
        )
        _narrate("For two weeks bqkeep has scanned the shop each morning. Lately it also keeps a copy.")
        self._quiet_weeks()
        before = self._breakage()
        self._inquiry()
        self._recovery(before)
        self._last_night()

    def _breakage(self) -> list[Any]:
        _narrate("1. Something broke.", "After the night's load, the revenue dashboard is right.")
        before = self._dashboard()
        self._go_to(_STORY, _PURGE)
        self._workload.purge_orders()
        self._go_to(_STORY)
        self._do(self._keep.scan(), self._keep.usage())
        _narrate("By morning it is not. No job failed, and nobody wrote a test for this, but bqkeep knows.")
        self._dashboard()
        say()
        self._prompt.run("report")
        return before

    def _inquiry(self) -> None:
        _narrate("2. Who did it?", "BigQuery's job history names the account, the tool and the job.")
        self._prompt.run("changes", _ORDERS, "--limit", 1)
        _narrate("3. What did it hit?", "Everything that is made from the orders, by a view or by a job.")
        self._prompt.run("lineage", _ORDERS)

    def _recovery(self, before: list[Any]) -> None:
        _narrate(
            "4. Get the data back.",
            "That job was to keep seven years of orders, and kept seven days. The copy has the rest.",
        )
        self._go_to(_STORY, _RESTORE)
        newest, *_ = self._prompt.run("versions", self._copy, "shop.orders").versions
        say()
        target = self._company.project
        self._prompt.run(
            "restore", self._copy, "shop.orders", "--to", target, "--version", newest.version, "--replace"
        )
        _narrate("5. Is it all there?", "Verified means read back and compared with the copy. And the shop?")
        if self._dashboard() != before:
            reason = "The dashboard does not show what it did before the rows were deleted."
            remedy = "This is a fault in bqkeep. Please report it, with what --verbose prints."
            self.problems.append(Problem(_ORDERS, "internal_error", reason, remedy))
        say()
        self._prompt.run("scan")
        say()
        self._prompt.run("report")

    def _quiet_weeks(self) -> None:
        """Up to the export of the story's night."""
        nights = range(_FIRST_NIGHT, _STORY - 1, -1)
        with progress_bar() as progress:
            for done, night in enumerate(nights):
                progress(Progress("Ordinary days", done, len(nights), "days"))
                self._go_to(night, _LOADS)
                self._company.ordinary_day()
                self._workload.ordinary_day()
                self._go_to(night, _EXPORTS)
                if night == _VIEW_EDITED:
                    self._workload.edit_revenue_view()
                if night <= _FIRST_EXPORT:
                    self._do(self._keep.export())
                if night > _STORY:
                    self._go_to(night)
                    self._do(self._keep.scan())

    def _last_night(self) -> None:
        """Other mishaps, which are left open for the pages. It ends at the present."""
        keep, company, workload = self._keep, self._company, self._workload
        _narrate("6. Your turn.", "Another night passes, and a worse one. Its findings are yours to follow.")
        self._go_to(0, _LOADS)
        company.stalled.add("logistics.shipments")
        company.rewrite_shard()
        company.busy_day()
        workload.ordinary_day(company.stalled)
        self._go_to(0, _PURGE)
        workload.expire_audience()
        workload.clean_up()
        company.careless_day()
        self._ago = timedelta()
        with progress_bar() as progress:
            self._do(keep.scan(progress=progress), keep.usage(progress=progress))
            self._do(keep.export(progress=progress), keep.profile(progress=progress), keep.publish())
        findings = keep.report().findings
        print_table(("Found", "In"), ((finding.kind, finding.key) for finding in findings))

    def _dashboard(self) -> list[Any]:
        say(f"bigquery> {DASHBOARD_SQL}", "cyan")
        row = read_dashboard(self._sandbox, self._company.project)
        print_table(list(row), [(f"{row['orders']:,}", f"{row['revenue']:,.2f}")], right=list(row))
        return list(row.values())

    def _do(self, *reports: Any) -> None:
        self.problems += (problem for report in reports for problem in report.problems)

    def _go_to(self, night: int, hours_before_morning: int = 0) -> None:
        self._ago = timedelta(days=night, hours=hours_before_morning) + self._past_the_hour

    def _now(self) -> datetime:
        return self._clock() - self._ago


def _narrate(*sentences: str) -> None:
    say("\n" + textwrap.fill(" ".join(sentences), _WIDTH), "bold")
    sys.stdout.flush()
