// An editor on the official ACP SDK. It takes the steps in argv[3] and prints all that happened.
import { spawn } from "node:child_process";
import { readFileSync } from "node:fs";
import process from "node:process";
import { Readable, Writable } from "node:stream";

import { ClientSideConnection, ndJsonStream } from "@agentclientprotocol/sdk";

const { steps, buffers = {}, choice } = JSON.parse(process.argv[3]);
const seen = { answers: [], updates: [], permissions: [], buffers };
const dsh = spawn(process.argv[2], ["--profile", "acp"], { stdio: ["pipe", "pipe", "inherit"] });

const editor = {
  sessionUpdate({ sessionId, update }) {
    seen.updates.push(update);
    if (update.content?.text === "Cancel me") void agent.cancel({ sessionId });
  },
  requestPermission(request) {
    seen.permissions.push(request);
    const { optionId } = request.options.find((option) => option.kind === choice);
    return { outcome: { outcome: "selected", optionId } };
  },
  readTextFile: ({ path }) => ({ content: buffers[path] ?? readFileSync(path, "utf8") }),
  writeTextFile({ path, content }) {
    buffers[path] = content;
    return {};
  },
};
const stream = ndJsonStream(Writable.toWeb(dsh.stdin), Readable.toWeb(dsh.stdout));
const agent = new ClientSideConnection(() => editor, stream);

const fs = { readTextFile: true, writeTextFile: true };
await agent.initialize({ protocolVersion: 1, clientCapabilities: { fs } });
let sessionId;
for (const [method, params] of steps) {
  const request = { sessionId, cwd: process.cwd(), mcpServers: [], ...params };
  const answer = await agent[method](request).catch(({ message }) => ({ error: message }));
  sessionId = answer?.sessionId ?? request.sessionId;
  seen.answers.push(answer);
}
dsh.stdin.end();
process.stdout.write(JSON.stringify(seen));
