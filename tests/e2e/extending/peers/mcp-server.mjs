// A server on the official MCP SDK: on stdio, or with `http` on a loopback port that it prints.
import { spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import { createServer } from "node:http";
import process from "node:process";

import { McpServer } from "@modelcontextprotocol/sdk/server/mcp.js";
import { StdioServerTransport } from "@modelcontextprotocol/sdk/server/stdio.js";
import { StreamableHTTPServerTransport } from "@modelcontextprotocol/sdk/server/streamableHttp.js";
import { z } from "zod";

const server = new McpServer({ name: "test", version: "1" });
const text = (words) => ({ content: [{ type: "text", text: String(words) }] });
const numbers = { inputSchema: { a: z.number(), b: z.number() } };

server.registerTool("add", numbers, ({ a, b }) => text(a + b));
server.registerTool("env.get", { inputSchema: { name: z.string() } }, ({ name }) =>
  text(process.env[name]),
);
server.registerTool("die", {}, () => process.exit(1));
server.registerTool("breed", {}, () => text(`${process.pid} ${spawn("sleep", ["90"]).pid}`));
server.registerTool("grow", {}, () => {
  server.registerTool("grown", {}, () => text("new"));
  return text("grew");
});
server.registerPrompt("greet", { argsSchema: { who: z.string() } }, ({ who }) => ({
  messages: [{ role: "user", content: { type: "text", text: `Greet ${who}` } }],
}));
server.registerResource("notes", "memo://notes", {}, (uri) => ({
  contents: [{ uri: uri.href, text: "Buy milk" }],
}));

if (process.argv[2] === "http") {
  const transport = new StreamableHTTPServerTransport({ sessionIdGenerator: randomUUID });
  await server.connect(transport);
  const http = createServer((request, response) => {
    if (request.headers.authorization !== "Bearer open-sesame") response.writeHead(403).end();
    else void transport.handleRequest(request, response);
  });
  http.listen(0, "127.0.0.1", () => process.stdout.write(`${http.address().port}\n`));
} else {
  await server.connect(new StdioServerTransport());
}
