"""A profile says the same true things on its page and in the terminal."""

import re
from datetime import date, timedelta

from playwright.sync_api import expect

from tests.support.catalog import clean_scan
from tests.web.chromium import signed_in

# By column: its type, and its least and greatest value as they must be shown.
ENDS = {
    "price": ("FLOAT64", "999.99", "1999.5"),
    "year": ("INT64", "2019", "2024"),
    "id": ("INT64", "9223372036854775805", "9223372036854775807"),
    "amount": ("NUMERIC", "-0.000000001", "12345678901234567890.123456789"),
    "reading": ("FLOAT64", "1.2345678e-300", "1.0000001e+300"),
    "hour": ("TIME", "09:30:00.000001", "09:30:59"),
    "seen": ("DATETIME", "2024-03-01 09:30:00.000001", "2024-03-01 09:30:59.999999"),
}


def test_true_values_a_flat_chart_and_counts_by_keyboard(browser, sandbox, home, keep, start):
    readers = {"FLOAT64": float, "INT64": int}
    rows = [
        {name: readers.get(kind, str)(ends[n % 2]) for name, (kind, *ends) in ENDS.items()}
        | {"day": date(2024, 3, 1) + timedelta(n), "paid": n < 6}
        for n in range(21)
    ]
    columns = ", ".join(f"{name} {kind}" for name, (kind, *_) in ENDS.items())
    sandbox.add_table("acme-shop.shop.sales", f"{columns}, day DATE, paid BOOL", rows)
    clean_scan(keep)
    printed = home.run("profile", "c/shop/sales").stdout
    lines = {line.split()[0]: line.split() for line in printed.splitlines() if line}
    assert lines["day"][5] == "█" * 7

    with signed_in(browser, start(), viewport={"width": 375, "height": 700}) as page:
        page.goto("/tables/c/shop/sales")

        def card(name):
            return page.locator(
                "#profile article", has=page.get_by_role("heading", name=re.compile(f"^{name} "))
            )

        for name, (_, *ends) in ENDS.items():
            expect(card(name).locator(".range span")).to_have_text(ends)
            assert lines[name][3:5] == [end.replace(" ", "T") for end in ends]
            if ENDS[name][0] in ("FLOAT64", "INT64", "NUMERIC"):
                expect(card(name).locator("dt:text-is('Mean') + dd")).to_have_text(lines[name][5])
        assert (lines["price"][5], lines["price"][-1], lines["year"][-1]) == ("≈1475.95", "999.99", "2019")
        expect(card("paid").get_by_role("listitem")).to_have_text(["true6 · 28.6%", "false15 · 71.4%"])

        boxes = [bar.bounding_box() for bar in card("day").locator(".histogram rect").all()]
        assert len({box["height"] for box in boxes}) == 1 < len(boxes)
        card("day").locator("summary").press("Enter")
        counts = card("day").get_by_role("row")
        expect(counts).to_have_count(8)
        expect(counts.last.get_by_role("cell")).to_have_text(["2024-03-19 to 2024-03-21", "3"])
        assert page.locator("#profile").evaluate("card => card.scrollWidth <= card.clientWidth + 1")
