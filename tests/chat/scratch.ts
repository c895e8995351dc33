import { mkdirSync, mkdtempSync, readFileSync, realpathSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join, resolve } from "node:path";
import type { Model } from "./model";

/** A temporary home with a workspace beside it. Relative paths are in the workspace. */
export class Scratch {
  readonly root = realpathSync(mkdtempSync(join(tmpdir(), "dsh-")));
  readonly workspace = join(this.root, "shop");

  constructor() {
    mkdirSync(this.workspace);
    mkdirSync(this.path("../home"));
  }

  path(file: string): string {
    return resolve(this.workspace, file);
  }

  write(file: string, text: string, mode?: number): string {
    const path = this.path(file);
    mkdirSync(dirname(path), { recursive: true });
    writeFileSync(path, text, { mode });
    return path;
  }

  read(file: string): string {
    return readFileSync(this.path(file), "utf8");
  }

  /** An environment that holds none of the developer's own settings or keys. */
  environment(model: Model): NodeJS.ProcessEnv {
    return {
      PATH: process.env.PATH,
      HOME: this.path("../home"),
      DSH_HOME: this.path("../dsh"),
      DSH_TRACE: process.env.DSH_TRACE,
      DEEPSEEK_BASE_URL: model.url,
    };
  }

  remove(): void {
    rmSync(this.root, { recursive: true, maxRetries: 10 });
  }
}
