"""The SDK's own client, on the installed command."""

import json
import os
import re
from contextlib import ExitStack

import pytest
from anyio.from_thread import start_blocking_portal


class Assistant:
    def __init__(self, portal, client):
        self._portal, self.client = portal, client
        self.calls = 0

    def tools(self):
        return {tool.name: tool for tool in self._portal.call(self.client.list_tools).tools}

    def call(self, name, **arguments):
        result = self._portal.call(self.client.call_tool, name, arguments)
        self.calls += 1
        assert len(result.model_dump_json()) < 30_000
        (content,) = result.content
        return result.is_error, json.loads(content.text)

    def ask(self, name, **arguments):
        failed, answer = self.call(name, **arguments)
        assert not failed, answer
        return answer

    def refusal(self, name, **arguments):
        failed, answer = self.call(name, **arguments)
        assert failed, answer
        return answer["problems"][0]

    def whole(self, name, first=None, **arguments):
        """An answer with every cursor followed."""
        answer = first or self.ask(name, **arguments)
        return join_pages(answer, lambda cursor: self.ask(name, **arguments, cursor=cursor))


def join_pages(answer, follow):
    answer.pop("cut", None)
    notes = answer.pop("more", [])
    while notes:
        note = notes.pop()
        *steps, last = (
            int(at) if at else key for key, at in re.findall(r"([^.\[\]]+)|\[(\d+)\]", note["of"])
        )
        parent = answer
        for step in steps:
            parent = parent[step]
        page = follow(note["cursor"])
        assert len(parent[last]) == note["given"] == page["from"] < note["total"] == page["total"]
        part = page[note["of"]]
        parent[last] = parent[last] | part if isinstance(part, dict) else parent[last] + part
        assert part
        notes += page.get("more", [])
    return answer


@pytest.fixture
def join():
    return join_pages


@pytest.fixture
def assistant(home, tmp_path):
    """Starts `bqkeep mcp`. A line on its standard output that is not protocol fails the test."""
    from mcp import Client, StdioServerParameters, stdio_client

    strays = []

    async def note(message):
        if isinstance(message, Exception):
            strays.append(message)

    def start(*options, env=None, mode="auto"):
        arguments = ["mcp", "--home", str(home.path), *options]
        server = StdioServerParameters(
            command=str(home.script), args=arguments, env={**os.environ, **(env or {})}
        )
        client = Client(stdio_client(server, log), message_handler=note, mode=mode)
        return Assistant(portal, stack.enter_context(portal.wrap_async_context_manager(client)))

    with (tmp_path / "stderr").open("w") as log, start_blocking_portal() as portal, ExitStack() as stack:
        yield start
    assert strays == []
