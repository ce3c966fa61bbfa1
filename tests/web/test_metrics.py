"""/metrics, as Prometheus's own parser reads it."""

import math
import re
from collections import Counter
from datetime import timedelta
from pathlib import Path

import pytest
from prometheus_client.openmetrics.parser import text_string_to_metric_families as parse_open_metrics
from prometheus_client.parser import text_string_to_metric_families as parse

from bqkeep.model.findings import KINDS
from tests.support.catalog import UNPACED
from tests.web.client import Client

DAY = 86400


def scrape(web):
    response = web.get("/metrics")
    assert response.headers["content-type"].startswith("text/plain; version="), response.text
    samples = [sample for family in parse(response.text) for sample in family.samples]

    def value(name, **labels):
        (found,) = (
            one.value
            for one in samples
            if one.name == f"bqkeep_{name}" and labels.items() <= one.labels.items()
        )
        return found

    return samples, value


def test_a_stranger_gets_401(estate):
    with Client(estate.url) as stranger:
        response = stranger.get("/metrics", allow_redirects=False)
        assert (response.status_code, response.headers["www-authenticate"]) == (401, "Bearer")
        assert stranger.get("/metrics", headers={"Authorization": f"Bearer {estate.token}"}).ok


def test_findings_are_the_reports_and_no_series_is_about_a_table(estate, web):
    samples, value = scrape(web)
    wanted = Counter(finding["kind"] for finding in estate.home.json("report")["findings"])
    assert {kind: value("findings", kind=kind) for kind in KINDS} == {kind: wanted[kind] for kind in KINDS}
    assert 0 < len(wanted) < len(KINDS)
    assert "customers" not in str(samples) and not any("job" in one.labels for one in samples)
    assert value("copy_age_seconds", destination=str(estate.home.path / "copy"), configured="false") < DAY
    text = web.get("/metrics", headers={"Accept": "application/openmetrics-text; version=1.0.0"}).text
    assert sum(len(family.samples) for family in parse_open_metrics(text)) == len(samples)


def test_the_docs_name_every_series_and_no_other(web):
    served = set(re.findall(r"^# TYPE (\S+)", web.get("/metrics").text, re.MULTILINE))
    docs = (Path(__file__).parents[2] / "docs/serving.md").read_text().partition("## Metrics")[2]
    assert served == set(re.findall(r"\bbqkeep_\w+", docs.partition("\n## ")[0]))


def test_a_home_with_no_catalog_has_zeros_and_gets_none(home, start):
    home.connect(extra='exports = [{dataset = shop, to = copy}]\nreport.notify = ["json://127.0.0.1:9"]')
    _, value = scrape(start())
    for job in ("scan", "export", "report"):
        assert value("job_last_success_timestamp_seconds", job_name=job, configured="true") == 0
    assert (value("findings", kind="late"), value("copy_age_seconds")) == (0, math.inf)
    assert not (home.path / "catalog.db").exists()


def test_the_series_follow_the_runs_and_a_scrape_calls_nothing(sandbox, home, keep, calendar, start):
    for name in ("shop.orders", "crm.people"):
        sandbox.add_table(f"acme-shop.{name}", "id INT64", [{"id": 1}])
    sandbox.add_view("acme-shop.shop.recent", "SELECT id FROM `acme-shop.shop.orders`")
    home.connect(extra=UNPACED + "exports = [{names = [shop.orders], to = é}, {dataset = crm, to = crm}]")
    calendar.offset = timedelta(days=-3)
    keep.scan(), keep.export()
    calendar.offset = timedelta()
    web = start()
    with sandbox.deny("*", on="acme-shop.crm"):
        problems = keep.export().problems
    keep.export("crm.people", to=home.path / "by-hand")
    bills = [keep.profile("c/shop/recent", full=True).bytes_billed for _ in range(2)]
    calls = sandbox.count()
    _, value = scrape(web)
    assert sandbox.count() == calls

    ages = [value("copy_age_seconds", destination=str(home.path / name)) for name in ("é", "crm")]
    assert [round(age / DAY) for age in ages] == [0, 3]
    assert value("copy_tables_behind", destination=str(home.path / "crm")) == 1
    export = {"job_name": "export", "connection": "c"}
    assert round((calendar().timestamp() - value("job_last_success_timestamp_seconds", **export)) / DAY) == 3
    assert (value("job_last_run_failed", **export), value("job_last_run_problems", **export)) == (
        1,
        len(problems),
    )
    scan = keep.runs(9)[-1]
    seconds = (scan.finished - scan.started).total_seconds()
    assert value("job_last_run_duration_seconds", job_name="scan") == pytest.approx(seconds)
    assert value("job_last_run_billed_bytes", job_name="profile", configured="false") == bills[1] > 0
    keep.scan()
    assert scrape(web)[1]("billed_bytes_total", job_name="profile") == sum(bills)
    home.connect("broken", extra="{{{")
    assert scrape(web)[1]("settings_problems") == 1
