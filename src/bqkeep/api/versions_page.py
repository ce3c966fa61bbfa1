"""The part of Keep that finds a table's versions in its copies."""

from bqkeep.api.questions import Questions


class VersionsPage(Questions):
    pass
