// An editor on the official ACP SDK. It takes the steps in argv[3] and prints all that happened.
import { spawn } from "node:child_process";
import { readFileSync } from "node:fs";
import process from "node:process";
import { Readable, Writable } from "node:stream";

import { client, ndJsonStream } from "@agentclientprotocol/sdk";

const { steps, buffers = {}, choice } = JSON.parse(process.argv[3]);
const seen = { answers: [], updates: [], permissions: [], buffers };
const dsh = spawn(process.argv[2], ["--profile", "acp"], { stdio: ["pipe", "pipe", "inherit"] });

let agent, sessionId;
const editor = client({ name: "test" })
  .onNotification("session/update", ({ params: { update } }) => {
    seen.updates.push(update);
    if (update.content?.text === "Cancel me") void agent.notify("session/cancel", { sessionId });
  })
  .onRequest("session/request_permission", ({ params }) => {
    seen.permissions.push(params);
    const { optionId } = params.options.find((option) => option.kind === choice);
    return { outcome: { outcome: "selected", optionId } };
  })
  .onRequest("fs/read_text_file", ({ params: { path } }) => ({
    content: buffers[path] ?? readFileSync(path, "utf8"),
  }))
  .onRequest("fs/write_text_file", ({ params: { path, content } }) => {
    buffers[path] = content;
    return {};
  });

const stream = ndJsonStream(Writable.toWeb(dsh.stdin), Readable.toWeb(dsh.stdout));
await editor.connectWith(stream, async (connected) => {
  agent = connected;
  const fs = { readTextFile: true, writeTextFile: true };
  await agent.request("initialize", { protocolVersion: 1, clientCapabilities: { fs } });
  for (const [method, params] of steps) {
    const request = { sessionId, cwd: process.cwd(), mcpServers: [], ...params };
    const answer = await agent
      .request(`session/${method}`, request)
      .catch(({ message }) => ({ error: message }));
    sessionId = answer?.sessionId ?? request.sessionId;
    seen.answers.push(answer);
  }
});
dsh.stdin.end();
process.stdout.write(JSON.stringify(seen));
