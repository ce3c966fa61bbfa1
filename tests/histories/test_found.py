"""Each history that the model found a fault with, shrunk, under the name of what must hold."""

import pytest

from tests.histories.hunt import replay
from tests.histories.steps import *  # noqa: F403

# ruff: noqa: F405
HISTORIES = {
    "a row that moves into the window is not there twice": [
        Create("month", (3, 3, 4, 5)), Export(), Move(3, 5), Export(window=(5, 5)),
    ],
    "a row that moves out of the window does not leave": [
        Create("day", (3, 4)), Export(), Move(3, 5), Export(rolling=(2, 1)),
    ],
    "a held partition outside the window follows its source": [
        Create("day", (4, 5, 5)), Export(), Append(4), Export(window=(2, 3)),
    ],
    "a held shard outside the window follows its source": [
        Create("plain", (2,), shard=2), Export(of="e_*"), Append(2, shard=2), Export(of="e_*", window=(5, 6)),
    ],
    "a truncate empties partitions outside the window": [
        Create("day", (2, 4, 4)), Export(), Truncate(), Export(rolling=(1, 0)),
    ],
    "a missed night leaves no hole": [
        Create("day", (2, 3, 4)), Export(), Nights(2), Append(6), Export(rolling=(0, 0)),
    ],
    "a backfill among missed nights leaves no hole": [
        Create("day", (2, 3, 4)), Export(), Nights(4), Append(7), Export(window=(5, 5)),
        Export(rolling=(1, 0)),
    ],
    "a column that was left out stays out": [
        Create("day", (3, 4)), Export(columns=("a",)), Export(),
    ],
    "a column that was left out of shards stays out of their dataset's export": [
        Create("plain", (3, 3), shard=3), Export(of="e_*", columns=("a",)), Export(of="dataset"),
    ],
    "a column that is newly left out leaves units outside the window": [
        Create("day", (2, 3, 4)), Export(), Export(window=(5, 5), exclude=("b",)),
    ],
    "a rebuild removes partitions outside the window": [
        Create("day", (3, 4)), Export(), Create("day", (6,)), Export(rolling=(0, 0)),
    ],
    "a renamed column whose name is used again keeps its values": [
        Create("day", (2, 3, 4)), DropColumn("b"), Export(), RenameColumn("a", "c"), AddColumn("a"), Export(),
    ],
    "columns that exchange their names keep their values": [
        Create("day", (3, 3, 4, 5)), Export(), RenameColumn("b", "a"), Export(window=(5, 7)),
    ],
    "a column that exchanges names with a new one keeps its values": [
        Create("day", (3, 3, 4, 5)), Export(), AddColumn("c"), RenameColumn("b", "c"), Export(),
    ],
    "verify names a shard that the copy lacks": [
        Create("plain", (4, 4), shard=4), Export(of="e_*"), Create("plain", (5,), shard=5), Verify(),
    ],
    "verify names a partition that the copy lacks": [
        Create("day", (3, 4)), Export(), Append(5), Verify(),
    ],
    "a left-out column stays out under another column's name": [
        Create("ingestion", (2, 4, 4)), Export(exclude=("a",)), RenameColumn("a", "b"), Export(),
    ],
    "partitions of a table that was made again before they were due have not expired": [
        Create("day", (3, 4), expiry=2), Export(), Rebuild("range"), Nights(3), Append(5), Export(),
    ],
    "pruning a dropped table answers alike the second time": [
        Create("plain", (4, 5, 5)), Export(), Drop(), Export(prune=True), Export(prune=True),
    ],
    "leaving a column out of a row-secured shard answers alike the second time": [
        Create("plain", (3,), shard=3), Create("plain", (4,), shard=4), Export(of="e_*"),
        SetRowPolicy(True, shard=4), Export(of="e_*", columns=("a",)), Export(of="e_*", columns=("a",)),
    ],
    "an idle run does not move a streamed row": [
        Create("day", (4, 5, 5)), Export(), Delete(4, fine_grained=True), Stream(2),
        Export(rolling=(1, 1)), Export(rolling=(1, 1)),
    ],
    "verify may name a column that a killed run was to leave out": [
        Create("day", (3, 4)), Export(columns=("a",), kill=5), DropColumn("a"), Export(of="dataset"),
        Verify(),
    ],
    "partitions that were due are not retained beside a repartitioned table that has their rows": [
        Create("day", (3, 4), expiry=3), Export(), SetExpiry(None), Nights(3), Rebuild("range"), Export(),
    ],
    "nor beside a new table that goes by ingestion time": [
        Create("ingestion", (3, 4), expiry=3), Export(), SetExpiry(None), Nights(3), Rebuild("ingestion"),
        Export(),
    ],
    "a row policy does not hide a fine-grained deletion": [
        Create("month", (3, 3, 4, 5)), Export(), Delete(4, fine_grained=True), SetRowPolicy(True), Verify(),
        Export(), Export(),
    ],
    "streamed rows do not stand in for hidden ones when no query may run": [
        Create("plain", (2, 4, 4)), Export(), Stream(1), Stream(2), SetRowPolicy(True),
        Export(refused="partitions"),
    ],
    "a table that is now a view is pruned with its dataset": [
        Create("day", (4, 5, 5)), Create("plain", (4, 4), shard=4), Export(), Rebuild("view"),
        Export(of="dataset", prune=True),
    ],
    "verify may name a new column that a request by name leaves out": [
        Create("ingestion", (2, 3, 4)), Export(rolling=(2, 1), columns=("b",)), AddColumn("c"),
        Export(of="dataset"), Verify(),
    ],
    "a column's old name in a new table may be the left-out column": [
        Create("plain", (4, 5, 5)), Export(), RenameColumn("a", "c"), Export(exclude=("c",)),
        Create("plain", (3,)), Export(),
    ],
    "a column that is renamed back while a partition waits keeps its values": [
        Create("day", (3, 3, 4, 5)), Export(), RenameColumn("a", "c"), Export(budget=90),
        RenameColumn("c", "a"), Export(), Export(),
    ],
    "and so if the partition waits twice": [
        Create("day", (3, 3, 4, 5)), Export(), RenameColumn("a", "c"), Export(budget=90),
        RenameColumn("c", "a"), Export(budget=90), Export(), Export(),
    ],
    "a table that is dropped with a moved row in two partitions has no complete version of that": [
        Create("day", (3, 4, 5)), Create("plain", (4,), shard=4), Export(), Move(3, 4, whole=True), Append(5),
        Export(refused="reads"), Drop(), Export(of="dataset"), Export(of="dataset"), Verify(), Export(),
        Export(prune=True), Export(of="dataset"),
    ],
    "a prune and a shorter policy are both refused": [
        Create("day", (3, 3, 4, 5)), Export(), Rebuild("view"), Export(of="dataset", prune=True, keep="0"),
    ],
    "the run after a failed unit looks for that unit's rows": [
        Create("day", (3, 4)), Stream(1), Export(rolling=(2, 1)), Drop(), Export(refused="reads"),
        Rebuild("day"), SetRowPolicy(True), Export(rolling=(1, 1)), Export(rolling=(1, 1)),
    ],
    "hidden rows leave no doubt about a copy that keeps none of its units": [
        Create("ingestion", (3, 4, None)), Export(window=(5, 6)), SetRowPolicy(True), Delete(5),
        Export(window=(5, 6)), Export(window=(5, 6)),
    ],
    "a dropped table that a killed run emptied is finished with its dataset": [
        Create("day", (2, 3, 4)), Export(), Truncate(), Export(of="dataset", kill=14), Drop(),
        Export(of="dataset"),
    ],
    "so is one that is now a view, and whose folder the killed run had not reached": [
        Create("day", (2, 3, 4)), Export(), Truncate(), Export(kill=11), Rebuild("view"),
        Export(of="dataset"),
    ],
    "so is a killed prune of a family that has no old version left": [
        Create("day", (2,)), Create("plain", (4,), shard=4), Export(of="dataset"), Drop(shard=4),
        Export(of="dataset", prune=True, keep="0", drop_versions=True, kill=17), Export(of="dataset"),
    ],
}  # fmt: skip


@pytest.mark.xdist_group("histories")
@pytest.mark.parametrize("name", HISTORIES)
def test_history(stage, name):
    if finding := replay(stage, HISTORIES[name]):
        pytest.fail(str(finding), pytrace=False)
