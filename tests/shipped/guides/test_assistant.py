"""The guide to assistants. The MCP SDK's client stands in for them, and starts the same command."""

import asyncio
import json
import re
from datetime import timedelta

import pytest

from tests.shipped.guides.page import GUIDES
from tests.shipped.guides.terminal import HOME

pytestmark = pytest.mark.guide

ARGUMENTS = {
    "search": {"words": "email"},
    "report": {},
    "changes": {"breaking": True},
    "lineage": {"key": "prod/shop/customers"},
}


async def ask(command, terminal):
    """The tools' names, and the text of each answer."""
    from mcp import ClientSession, StdioServerParameters, stdio_client

    server = StdioServerParameters(command=command[0], args=command[1:], env=terminal.bare, cwd="/")
    async with stdio_client(server) as streams, ClientSession(*streams) as session:
        await session.initialize()
        answers = {tool: await session.call_tool(tool, given) for tool, given in ARGUMENTS.items()}
        assert not any(answer.is_error for answer in answers.values()), answers
        tools = (await session.list_tools()).tools
        return [tool.name for tool in tools], {tool: one.content[0].text for tool, one in answers.items()}


def test_connect_an_assistant(shop, earlier, user, follow):
    shop.add_sales()
    shop.ago = timedelta(hours=12)
    earlier.scan()
    shop.ago = timedelta(hours=1)
    shop.drop_loyalty_tier()
    shop.ago = timedelta()
    earlier.scan()
    earlier.usage()
    with follow("assistant") as guide:
        user.login_file.unlink()
        guide.run("pip install")
        guide.run("claude mcp add")
        call = guide.calls.pop()
        command = call[call.index("--") + 1 :]
        for key in ("mcpServers", "servers"):
            entry = json.loads(guide.take(key).text.replace(HOME, str(user.folder)))[key]["bqkeep"]
            assert [entry["command"], *entry["args"]] == command

        tools, answers = asyncio.run(ask(command, guide.terminal))
        assert len(tools) == 7
        promised = re.findall(r"^\|.*\| `(\w+)` \|.*`(.*)`.*\|$", (GUIDES / "assistant.md").read_text(), re.M)
        assert {tool: fact in answers[tool] for tool, fact in promised} == dict.fromkeys(ARGUMENTS, True)
        guide.run("--undocumented")
