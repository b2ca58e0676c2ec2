"""`coroner mcp`, through the official client."""

import tempfile
import unittest
from pathlib import Path

from installation import CORONER, SERVICE, environment, install
from mcp import ClientSession, StdioServerParameters
from mcp.client.stdio import stdio_client


class AssistantTest(unittest.IsolatedAsyncioTestCase):
    async def test_an_assistant_investigates_within_the_settings(self):
        folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        culprit = install(folder)[:7]
        (folder / "logs/auth.log").write_text("2026-06-08T14:33:00Z level=warn msg=login password=hunter2\n")
        server = StdioServerParameters(command=CORONER, args=["mcp"], env=environment(folder))
        async with stdio_client(server) as streams, ClientSession(*streams) as session:
            await session.initialize()
            names = {tool.name for tool in (await session.list_tools()).tools}

            async def call(name, **arguments):
                result = await session.call_tool(name, arguments)
                return result.is_error, result.content[0].text

            answers = [
                await call("investigate", description="it is slow", service=SERVICE, at="2026-06-08T14:40Z"),
                await call("read_incident", run="last"),
                await call("rank_suspects", run="last"),
                await call("git_diff", service=SERVICE, commit=culprit),
            ]
            listed = await call("list_incidents")
            queried = await call("query_events", run="last", contains="login")
            refused = [
                await call("investigate", description="it is slow", service="/etc"),
                await call("read_file", service=SERVICE, path="../coroner.toml"),
            ]
        self.assertLessEqual(
            {"investigate", "query_events", "rank_suspects", "read_incident", "read_file"}, names
        )
        for is_error, text in answers:
            self.assertFalse(is_error, text)
            self.assertIn(culprit, text)
        self.assertIn("cause found", listed[1])
        self.assertIn("password=[redacted]", queried[1])
        self.assertEqual([is_error for is_error, _ in refused], [True, True])
