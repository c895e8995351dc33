// A plain client on vscode-jsonrpc, which lends the agent a tool and prints the turn's answer.
import { spawn } from "node:child_process";
import process from "node:process";

import rpc from "vscode-jsonrpc/node";

const dsh = spawn(process.argv[2], ["--stdio"], { stdio: ["pipe", "pipe", "inherit"] });
const connection = rpc.createMessageConnection(dsh.stdout, dsh.stdin);
connection.onRequest("dsh/plugin/tool", (call) => ({ content: call.arguments.text.toUpperCase() }));
connection.listen();

await connection.sendRequest("initialize", { capabilities: {} });
const tools = [{ name: "shout", description: "Shouts.", parameters: {} }];
await connection.sendRequest("dsh/plugin/register", { tools });
const { sessionId } = await connection.sendRequest("dsh/session/new");
const { text } = await connection.sendRequest("dsh/agent/run", { sessionId, content: "Go" });
await connection.sendRequest("shutdown");
await connection.sendNotification("exit");
process.stdout.write(text);
