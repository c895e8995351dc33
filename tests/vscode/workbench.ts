import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { type Browser, expect, type Locator, type Page } from "@playwright/test";
import { ChatPage } from "../chat/chat-page";
import type { Model } from "../chat/model";
import { Service } from "../chat/processes";
import type { Scratch } from "../chat/scratch";

const SETTINGS = {
  "breadcrumbs.enabled": false,
  "chat.disableAIFeatures": true,
  "editor.minimap.enabled": false,
  "extensions.ignoreRecommendations": true,
  "files.autoSave": "off",
  "git.enabled": false,
  "js/ts.tsserver.automaticTypeAcquisition.enabled": false,
  "json.schemaDownload.enable": false,
  "npm.fetchOnlinePackageInfo": false,
  "security.workspace.trust.banner": "never",
  "security.workspace.trust.startupPrompt": "never",
  "telemetry.telemetryLevel": "off",
  "typescript.disableAutomaticTypeAcquisition": true,
  "window.autoDetectColorScheme": true,
  "workbench.secondarySideBar.defaultVisibility": "hidden",
  "workbench.startupEditor": "none",
  "[plaintext]": { "editor.quickSuggestions": { other: "off" }, "editor.autoIndent": "none" },
};

function required(variable: string): string {
  const value = process.env[variable];
  if (!value) throw new Error(`${variable} is not set. Run these tests with \`tests/run vscode\`.`);
  return value;
}

/** Real VS Code, served by code-server, with the packed extension installed. */
export class Workbench {
  readonly chat: ChatPage;
  readonly editor: Locator;
  readonly status: Locator;
  readonly toasts: Locator;

  private constructor(
    readonly page: Page,
    private readonly service: Service,
    private readonly scratch: Scratch,
  ) {
    this.chat = new ChatPage(
      page.frameLocator("iframe.webview.ready").frameLocator("#active-frame"),
    );
    this.editor = page.locator(".editor-instance");
    this.status = page.locator('[id="dsh.dsh.status"]');
    this.toasts = page.locator(".notifications-toasts");
  }

  static async start(
    browser: Browser,
    scratch: Scratch,
    model: Model,
    settings: object = {},
  ): Promise<Workbench> {
    const install = required("CODE_SERVER");
    const node = join(install, "bin/node");
    const env = { ...scratch.environment(model), EXTENSIONS_GALLERY: "{}" };
    const args = [
      join(install, "share/code-server/out/node/entry.js"),
      ...[
        "--user-data-dir",
        scratch.path("../data"),
        "--extensions-dir",
        scratch.path("../extensions"),
      ],
      ...["--disable-telemetry", "--disable-update-check"],
    ];
    scratch.write("../data/User/settings.json", JSON.stringify({ ...SETTINGS, ...settings }));
    scratch.write("../data/Machine/settings.json", "{}");
    execFileSync(node, [...args, "--install-extension", required("DSH_VSIX")], { env });
    const service = await Service.start(
      node,
      [...args, "--auth", "none", "--bind-addr", "127.0.0.1:0", "--disable-proxy"],
      { env },
    );
    const context = await browser.newContext({
      viewport: { width: 1280, height: 1060 },
      colorScheme: "dark",
    });
    return new Workbench(await context.newPage(), service, scratch);
  }

  async load(): Promise<void> {
    await this.page.goto(`${this.service.url}?folder=${this.scratch.workspace}`);
    await expect(this.status).toBeVisible({ timeout: 240_000 });
  }

  async stop(): Promise<void> {
    await this.page.context().close();
    await this.service.stop();
  }

  /** Runs a command from the palette. */
  async run(title: string): Promise<void> {
    await this.pick(`>${title}`, title);
  }

  async open(file: string): Promise<void> {
    const name = file.slice(file.lastIndexOf("/") + 1);
    await this.pick(this.scratch.path(file), name);
    await expect(this.editor.locator(`.monaco-editor.focused[data-uri$="${file}"]`)).toBeVisible();
    // VS Code learns from a timer that the picker has lost focus. Until then, Enter is the picker's.
    await this.catchUp();
  }

  /** Returns when the extension knows of it, which its next command shows. It needs an open file. */
  async hideSideBar(): Promise<void> {
    await this.run("View: Toggle Primary Side Bar Visibility");
    await expect(this.page.locator(".part.sidebar")).toBeHidden();
    await this.run("dsh: Ask dsh Here");
    const prompt = this.page.getByPlaceholder("Describe a change");
    await prompt.press("Escape");
    await expect(prompt).toBeHidden();
  }

  async widenSideBar(): Promise<void> {
    const { x, width } = await this.page
      .locator(".part.sidebar")
      .evaluate((bar) => bar.getBoundingClientRect().toJSON() as DOMRect);
    await this.page.mouse.move(x + width, 400);
    await this.page.mouse.down();
    await this.page.mouse.move(x + 470, 400, { steps: 3 });
    await this.page.mouse.up();
  }

  /**
   * Presses each key 90 ms after the last one shows. A window that cannot even draw the keys
   * takes no message from any extension.
   */
  async typeSteadily(text: string): Promise<void> {
    for (const key of text) {
      await this.page.keyboard.type(key);
      await this.catchUp();
    }
  }

  /** The lines that the editor shows, from the top. */
  lines(): Promise<string[]> {
    return this.editor
      .locator(".view-line")
      .evaluateAll((lines) =>
        lines
          .sort((a, b) => a.getBoundingClientRect().top - b.getBoundingClientRect().top)
          .map((line) => line.textContent.replaceAll("\u00a0", " ")),
      );
  }

  lens(title: string): Locator {
    return this.editor.locator(".codelens-decoration a", { hasText: title });
  }

  /** Settings with machine scope, which VS Code takes up as it runs. */
  configure(settings: object): void {
    this.scratch.write("../data/Machine/settings.json", JSON.stringify(settings));
  }

  killServer(): void {
    const pid = execFileSync("pgrep", [
      "--oldest",
      "--full",
      `^${this.scratch.path("../extensions")}/.*/bin/dsh`,
    ]);
    process.kill(Number(pid), "SIGKILL");
  }

  /** Lets the window draw, and run the timers that are due. */
  private async catchUp(): Promise<void> {
    await this.page.evaluate(
      () => new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve, 90))),
    );
  }

  private async pick(query: string, label: string): Promise<void> {
    const picker = this.page.locator(".quick-input-widget");
    await this.page.locator(".command-center-center").click();
    await picker.locator("input").first().fill(query);
    await picker.locator(".label-name").getByText(label, { exact: true }).first().click();
  }
}
