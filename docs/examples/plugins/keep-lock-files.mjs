// A policy: the agent's file tools may read lock files, but not write them.
import process from "node:process";
import { createInterface } from "node:readline";

/** @param {object} message */
function send(message) {
  process.stdout.write(`${JSON.stringify({ jsonrpc: "2.0", ...message })}\n`);
}

send({ id: 1, method: "dsh/plugin/register", params: { listeners: [{ event: "fs/access" }] } });

for await (const line of createInterface({ input: process.stdin })) {
  const { id, method, params } = JSON.parse(line);
  if (method !== "dsh/plugin/event") continue;
  const writesLockFile = params.diff !== undefined && /(\.lock|-lock\.json)$/.test(params.path);
  const refusal = { deny: "Lock files are generated. Run the package manager instead." };
  send({ id, result: writesLockFile ? refusal : null });
}
