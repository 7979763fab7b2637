"""A lead on the official Python SDK. It runs a team, and prints what it was told as JSON.

usage: lead.py {auto|legacy} {URL | COMMAND...}. For a URL, the token is in NAVRA_TOKEN.
"""

import asyncio
import json
import os
import sys

import httpx2
from mcp import Client, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client


async def lead(client: Client) -> dict[str, object]:
    async def call(tool: str, **arguments: object) -> dict[str, object]:
        result = await client.call_tool(tool, arguments)
        if result.is_error or json.loads(result.content[0].text) != result.structured_content:
            raise RuntimeError(f"{tool}: {result}")
        return result.structured_content

    tools = await client.list_tools()
    team = (await call("team_create", name="review"))["team_id"]
    for name in ("security", "quality"):
        await call("team_add", team_id=team, name=name)
    await call("team_message", team_id=team, to="*", message="Review src/")
    waited = await call("team_wait", team_id=team, timeout_secs=55)
    refusal = await client.call_tool("team_message", {"team_id": team, "to": "nobody", "message": "hello"})
    return {
        "version": client.protocol_version,
        "instructions": client.instructions,
        "tools": [tool.name for tool in tools.tools],
        "members": waited["members"],
        "refusal": refusal.is_error and refusal.content[0].text,
        "shutdown": await call("team_shutdown", team_id=team),
    }


async def main(mode: str, target: str, *args: str) -> None:
    async with httpx2.AsyncClient(headers={"Authorization": f"Bearer {os.getenv('NAVRA_TOKEN')}"}, timeout=60, trust_env=False) as http:
        if target.startswith("http"):
            server = streamable_http_client(target, http_client=http)
        else:
            server = StdioServerParameters(command=target, args=list(args))
        async with Client(server, mode=mode) as client:
            print(json.dumps(await lead(client)))


asyncio.run(main(*sys.argv[1:]))
