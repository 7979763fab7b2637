// A lead on the official TypeScript SDK. It takes and prints the same as lead.py.

import assert from "node:assert/strict";
import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";

const [mode, target, ...args] = process.argv.slice(2);
const client = new Client({ name: "lead", version: "1" }, { versionNegotiation: { mode: mode === "auto" ? "auto" : "legacy" } });
await client.connect(target.startsWith("http")
	? new StreamableHTTPClientTransport(new URL(target), { requestInit: { headers: { Authorization: `Bearer ${process.env.NAVRA_TOKEN}` } } })
	: new StdioClientTransport({ command: target, args }));

/** @param {Awaited<ReturnType<Client["callTool"]>>} result */
const text = ({ content: [first] }) => (first.type === "text" ? first.text : "");

/**
 * @param {string} name
 * @param {Record<string, unknown>} args
 */
async function call(name, args) {
	const result = await client.callTool({ name, arguments: args });
	assert(!result.isError, text(result));
	const answer = JSON.parse(text(result));
	assert.deepEqual(result.structuredContent, answer);
	return answer;
}

const { tools } = await client.listTools();
const { team_id } = await call("team_create", { name: "review" });
for (const name of ["security", "quality"]) await call("team_add", { team_id, name });
await call("team_message", { team_id, to: "*", message: "Review src/" });
const { members } = await call("team_wait", { team_id, timeout_secs: 55 });
const refusal = await client.callTool({ name: "team_message", arguments: { team_id, to: "nobody", message: "hello" } });
console.log(JSON.stringify({
	version: client.getNegotiatedProtocolVersion(),
	instructions: client.getInstructions(),
	tools: tools.map((tool) => tool.name),
	members,
	refusal: refusal.isError && text(refusal),
	shutdown: await call("team_shutdown", { team_id }),
}));
await client.close();
