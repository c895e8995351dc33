// Packs the extension with a server binary inside: package.js [--server FILE] [--out FILE].
// Without --server, it builds the release binary first.

import { execFileSync } from "node:child_process";
import { cp, mkdtemp, readFile, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import process from "node:process";
import { parseArgs } from "node:util";
import { createVSIX } from "@vscode/vsce";

const root = join(import.meta.dirname, "../..");
const extension = join(root, "editors/vscode");
const binary = process.platform === "win32" ? "dsh.exe" : "dsh";
const target = `${process.platform}-${process.arch}`;

/** @returns {string} The path of the binary. */
function buildServer() {
  execFileSync("cargo", ["build", "--release", "--locked"], { cwd: root, stdio: "inherit" });
  return resolve(root, process.env.CARGO_TARGET_DIR ?? "target", "release", binary);
}

const { values } = parseArgs({ options: { server: { type: "string" }, out: { type: "string" } } });
// npm runs a script in its package's folder, and the user's paths start from their own.
const here = process.env.INIT_CWD ?? ".";
const server = values.server ? resolve(here, values.server) : buildServer();
const manifest = JSON.parse(await readFile(join(extension, "package.json"), "utf8"));
const stage = await mkdtemp(join(tmpdir(), "dsh-vsix-"));
try {
  for (const part of ["package.json", "README.md", "dist", "media"]) {
    await cp(join(extension, part), join(stage, part), { recursive: true });
  }
  await cp(server, join(stage, "bin", binary), { dereference: true });
  await createVSIX({
    cwd: stage,
    packagePath: resolve(
      here,
      values.out ?? join(root, `editors/dsh-${manifest.version}-${target}.vsix`),
    ),
    target,
    dependencies: false,
    allowMissingRepository: true,
    skipLicense: true,
  });
} finally {
  await rm(stage, { recursive: true });
}
