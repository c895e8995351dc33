#!/usr/bin/env node
// Runs one task and lists the tools that it used: tools-used.mjs "task"
import { spawn } from "node:child_process";
import process from "node:process";
import { createInterface } from "node:readline";

const dsh = spawn("dsh", ["--json", "--", process.argv[2] ?? ""], {
  stdio: ["ignore", "pipe", "ignore"],
});
dsh.on("exit", (code) => (process.exitCode = code ?? 1));

for await (const line of createInterface({ input: dsh.stdout })) {
  const { type, data } = JSON.parse(line);
  if (type === "tool/call") process.stdout.write(`${data.name} ${data.arguments}\n`);
  if (type === "turn/end") process.stdout.write(`${data.reason.kind}\n`);
}
