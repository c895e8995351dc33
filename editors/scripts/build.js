// Builds the browser bundle and the extension. With --check, only compares the committed bundle.

import { mkdir, readdir, readFile, writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import process from "node:process";
import * as esbuild from "esbuild";

const editors = join(import.meta.dirname, "..");
const browserBundle = join(editors, "../bundles/web-app/public");
const extensionBundle = join(editors, "vscode/dist");

/**
 * The licence texts of the packages that went into a bundle.
 * @param {esbuild.Metafile} metafile
 */
async function licences(metafile) {
  const folders = Object.keys(metafile.inputs).flatMap(
    (input) => /^node_modules\/(@[^/]+\/)?[^/]+/.exec(input)?.[0] ?? [],
  );
  const texts = [...new Set(folders)].sort().map(async (folder) => {
    const file = (await readdir(join(editors, folder)))
      .sort()
      .find((name) => /^licen[cs]e/i.test(name));
    if (!file) throw new Error(`${folder} has no licence file.`);
    const text = await readFile(join(editors, folder, file), "utf8");
    return `# ${folder.replace("node_modules/", "")}\n\n${text.replaceAll("\r\n", "\n").trim()}\n`;
  });
  return (await Promise.all(texts)).join("\n");
}

/**
 * @param {string} name
 * @param {string} outdir
 * @param {esbuild.BuildOptions} options
 * @returns {Promise<{ path: string, text: string }[]>}
 */
async function bundle(name, outdir, options) {
  const { outputFiles, metafile } = await esbuild.build({
    ...options,
    absWorkingDir: editors,
    outdir,
    bundle: true,
    minify: true,
    legalComments: "none",
    loader: { ".html": "copy", ".svg": "copy" },
    metafile: true,
    write: false,
  });
  return [
    ...outputFiles,
    { path: join(outdir, `${name}.licences.txt`), text: await licences(metafile) },
  ];
}

/** @type {esbuild.BuildOptions} */
const page = { format: "esm", target: ["chrome123", "firefox120", "safari17.5"] };
const styles = { in: "chat/src/styles/index.css", out: "chat" };

const browserFiles = await bundle("chat", browserBundle, {
  ...page,
  entryPoints: [
    { in: "chat/src/hosts/browser.ts", out: "chat" },
    { in: "chat/src/hosts/index.html", out: "index" },
    { in: "vscode/media/dsh.svg", out: "icon" },
    styles,
  ],
});

if (process.argv.includes("--check")) {
  for (const { path, text } of browserFiles) {
    if (text !== (await readFile(path, "utf8"))) {
      throw new Error(`${path} is stale. Run \`npm run build\` in editors/ and commit the result.`);
    }
  }
} else {
  const webviewFiles = await bundle("chat", extensionBundle, {
    ...page,
    entryPoints: [{ in: "chat/src/hosts/webview.ts", out: "chat" }, styles],
  });
  const extensionFiles = await bundle("extension", extensionBundle, {
    entryPoints: ["vscode/src/extension.ts"],
    platform: "node",
    target: "node20",
    external: ["vscode"],
  });
  for (const { path, text } of [...browserFiles, ...webviewFiles, ...extensionFiles]) {
    await mkdir(dirname(path), { recursive: true });
    await writeFile(path, text);
  }
}
