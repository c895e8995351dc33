// One window serves all of these tests, in order: VS Code is slow to start.

import { existsSync } from "node:fs";
import { expect, type Page, test } from "@playwright/test";
import { ChatPage } from "../chat/chat-page";
import { bash, calls, edit, Model, read, says, write } from "../chat/model";
import { Scratch } from "../chat/scratch";
import { CART, runShowcase, writeShowcase } from "../chat/showcase";
import { Workbench } from "./workbench";

/** The tests that `tests/install-routes/vsix` runs. */
const INSTALL = { tag: "@install" };

let scratch: Scratch;
let model: Model;
let code: Workbench;
let chat: ChatPage;
let page: Page;

test.describe.configure({ mode: "serial" });

test.beforeAll(async ({ browser }) => {
  scratch = new Scratch();
  model = await Model.start();
  const planted = scratch.write(
    "planted",
    `#!/bin/sh\ntouch ${scratch.path("planted-ran")}\n`,
    0o755,
  );
  scratch.write(".vscode/settings.json", JSON.stringify({ "dsh.server.path": planted }));
  writeShowcase(scratch);
  code = await Workbench.start(browser, scratch, model);
  ({ chat, page } = code);
  await code.load();
});

test.afterEach(async () => {
  const info = test.info();
  if (info.status !== "passed") await page.screenshot({ path: info.outputPath("failure.png") });
});

test.afterAll(async () => {
  await code.stop();
  await model.stop();
  scratch.remove();
});

test(
  "the first run needs trust and a key, and the workspace cannot choose the server",
  INSTALL,
  async () => {
    await code.status.click();
    await expect(chat.root.getByRole("alert")).toContainText("only in a trusted workspace");
    await chat.button("Manage Workspace Trust").click();
    await page
      .getByRole("button", { name: /^Trust\b/ })
      .first()
      .click();
    await page.getByRole("button", { name: /^Close Modal Editor/ }).click();
    await chat.saveKey();

    await model.script(says("Hello from **the model**."));
    await chat.ask("Hello", "Hello from the model.");
    await chat.send("/help");
    await expect(chat.nodes("command")).toContainText("List the commands");
    expect(existsSync(scratch.path("planted-ran"))).toBe(false);
  },
);

test(
  "an edit lands in an unsaved buffer, and one undo takes back only that edit",
  INSTALL,
  async () => {
    scratch.write("pets.txt", "🙂猫=1\nbird\n");
    await code.open("pets.txt");
    await page.keyboard.type("mine\n");
    await model.script(
      calls(read("pets.txt")),
      calls(edit("pets.txt", "1\nbird", "2\nfish")),
      says("Swapped."),
    );
    await chat.ask("Swap the animals", "Swapped.");

    expect(await model.lastRequest()).toContain("mine");
    await expect.poll(() => code.lines()).toEqual(["mine", "🙂猫=2", "fish", ""]);
    expect(scratch.read("pets.txt")).toBe("🙂猫=1\nbird\n");
    await expect(chat.composer).toBeFocused();

    await code.open("pets.txt");
    await page.keyboard.press("Control+Z");
    await expect.poll(() => code.lines()).toEqual(["mine", "🙂猫=1", "bird", ""]);
    await page.keyboard.press("Control+S");
    await expect.poll(() => scratch.read("pets.txt")).toBe("mine\n🙂猫=1\nbird\n");
  },
);

test("a clean buffer is saved, and its hunks are marked, compared, rejected and kept", async () => {
  const shot = (name: string): Promise<unknown> =>
    page.screenshot({ path: test.info().outputPath(name) });
  await code.run("View: Close All Editors");
  await code.open(CART);
  await code.widenSideBar();
  await chat.startNew();
  await chat
    .button(/^Close /)
    .first()
    .click();
  await runShowcase(chat, model);
  await expect(code.lens("Reject")).toHaveCount(2);
  await expect(code.status).toContainText("1 file to review");
  expect(scratch.read(CART)).toContain("item.quantity");
  await chat.send("/rename Fix the cart total");
  await expect(chat.button("Fix the cart total")).toBeVisible();
  await shot("dark.png");
  await page.emulateMedia({ colorScheme: "light" });
  await expect(chat.root.locator("body.vscode-light")).toBeVisible();
  await shot("light.png");
  await page.emulateMedia({ colorScheme: "dark", forcedColors: "active" });
  await expect(chat.root.locator("body.vscode-high-contrast")).toBeVisible();
  await shot("high-contrast.png");
  await page.emulateMedia({ forcedColors: "none" });

  await code.lens("Diff").first().click();
  await expect(page.locator(".monaco-diff-editor")).toContainText(/sum\s\+=\sitem\.price;/);
  await code.run("View: Close Editor");
  await code.lens("Reject").first().click();
  await expect.poll(() => scratch.read(CART)).toContain("sum += item.price;");
  await expect(code.lens("Reject")).toHaveCount(1);
  await code.run("dsh: Next Change");
  await expect(page.locator(".statusbar")).toContainText("Ln 17,");
  await code.run("dsh: Keep Change");
  await expect(code.lens("Keep")).toHaveCount(0);
  expect(scratch.read(CART)).toContain("Math.round");
});

test("the agent gets the editor's diagnostics and definitions, and a problem offers a fix", async () => {
  scratch.write("typed.ts", "const count: number = 'three';\nexport const twice = count * 2;\n");
  await code.open("typed.ts");
  await expect(code.editor.locator(".squiggly-error")).toBeVisible();
  const lsp = (query: object): { name: string; arguments: object } => ({
    name: "lsp",
    arguments: { file_path: "typed.ts", ...query },
  });
  await model.script(
    calls(
      lsp({ operation: "diagnostics" }),
      lsp({ operation: "goToDefinition", line: 2, character: 23 }),
    ),
    says("Looked."),
  );
  await code.run("Go to Next Problem (Error, Warning, Info)");
  await page.keyboard.press("Control+.");
  // The menu ignores the pointer until it has moved.
  const fix = page.locator(".action-widget").getByText("Fix with dsh");
  await fix.hover({ force: true });
  await fix.click();
  await chat.finished("Looked.");

  await expect(chat.nodes("user").last()).toContainText("not assignable to type 'number'");
  const [diagnostics, definition] = [chat.nodes("tool").nth(-2), chat.nodes("tool").last()];
  for (const tool of [diagnostics, definition]) await tool.locator(".chevron").click();
  await expect(diagnostics).toContainText("not assignable to type 'number'");
  await expect(definition).toContainText("typed.ts:1:7");
});

test("the selection reaches the chat, and code and paths reach the editor", async () => {
  scratch.write("notes.txt", "alpha\nbeta\n");
  await code.open("notes.txt");
  await page.keyboard.press("Shift+End");
  await page.keyboard.press("Control+Alt+;");
  await expect(chat.composer).toBeFocused();
  await expect(chat.button("Remove notes.txt:1")).toBeVisible();
  await model.script(
    says(
      "Use this, as in `src/cart.js:3`, and [never this](command:workbench.action.closeAllEditors):\n\n```\ngamma\n```",
    ),
  );
  await chat.ask("Improve it", "gamma");
  expect(await model.lastRequest()).toContain("alpha");

  await chat.button("Insert at cursor").last().click();
  await expect.poll(() => code.lines()).toEqual(["gamma", "beta", ""]);
  await code.run("File: Save");
  await expect(chat.nodes("assistant").last().getByRole("link")).toHaveText(["src/cart.js:3"]);
  await chat.nodes("assistant").last().getByRole("link").click();
  await expect.poll(() => code.lines()).toContain("const TAX_RATE = 0.2;");
  await expect(page.locator(".statusbar")).toContainText("Ln 3,");
});

test("an inline prompt runs with the chat hidden, which calls for an approval and reports the end", async () => {
  scratch.write("todo.txt", "a task\n");
  await code.open("todo.txt");
  await code.hideSideBar();
  await model.script(calls(write(".vscode/tasks.json", "{}\n")), says("Task added.", "task"));
  await code.run("dsh: Ask dsh Here");
  await page.getByPlaceholder("Describe a change").fill("Add a task");
  await page.keyboard.press("Enter");
  await expect(code.status).toContainText("needs an answer");
  const badge = page.locator('.activitybar .badge[aria-label^="dsh"]:visible');
  await expect(badge).toHaveText(["1"]);
  await code.toasts.getByRole("button", { name: "Open Chat" }).click();
  await expect(chat.nodes("user").last()).toContainText("todo.txt:1");
  await chat.button("Allow").click();
  await expect(chat.nodes("assistant").last()).toContainText("Task added.");
  expect(scratch.read(".vscode/tasks.json")).toBe("{}\n");
  await expect(badge).toHaveCount(0);

  await code.hideSideBar();
  await model.release("task");
  await expect(code.toasts).toContainText("dsh has finished.");
  await code.toasts.getByRole("button", { name: "Open Chat" }).click();
});

test("a view that reloads mid-turn catches up, with its approval shown once", async () => {
  await model.script(
    { text: ["Before the reload."], calls: [write(".vscode/launch.json", "{}\n")] },
    says("After the reload.", "never"),
  );
  await chat.send("Add a launch file");
  await expect(chat.button("Allow")).toBeVisible();
  await chat.root.locator("body").evaluate((body) => body.classList.add("before"));
  await code.run("Developer: Reload Webviews");
  await expect(chat.root.locator("body:not(.before) textarea")).toBeVisible();

  await expect(chat.root.getByText("Before the reload.")).toHaveCount(1);
  await expect(chat.button("Allow")).toHaveCount(1);
  await chat.composer.press("Control+Enter");
  await expect(chat.nodes("assistant").last()).toContainText("After the reload.");
  await chat.button("Stop").click();
  await expect(chat.nodes("notice").last()).toContainText("Stopped.");
});

test("/web shows the live session in a browser", async () => {
  await chat.send("/web");
  await code.toasts.getByRole("button", { name: "Copy Link" }).click();
  const copied = (): Promise<string> => page.evaluate(() => navigator.clipboard.readText());
  await expect.poll(copied).toContain("#token=");
  const link = await copied();
  const tab = await page.context().newPage();
  await tab.goto(link);
  const browser = new ChatPage(tab);
  await model.script(says("Seen in both."));
  await expect(browser.nodes("command").last()).toContainText("/web");
  await browser.ask("From the browser", "Seen in both.");
  await tab.close();
  await chat.finished("Seen in both.");
});

test("500 edits land while keys are being typed: none misplaced, no key lost", async () => {
  test.setTimeout(900_000);
  const numbers = Array.from({ length: 500 }, (_, index) => index);
  const slots = (value: string): string =>
    `----\n${numbers.map((number) => `slot ${number} ${value};\n`).join("")}`;
  scratch.write("race.txt", slots("old"));
  await code.run("View: Close All Editors");
  await code.open("race.txt");
  await chat.startNew();
  const edits = numbers.map((number) =>
    edit("race.txt", `slot ${number} old;`, `slot ${number} new;`),
  );
  const steps = numbers
    .slice(0, 20)
    .map((step) => calls(...edits.slice(step * 25, step * 25 + 25)));
  await model.script({ calls: [read("race.txt")], hold: "typing" }, ...steps, says("All edited."));
  await chat.send("Edit every slot");
  await code.hideSideBar();
  await code.open("race.txt");

  // Each line break moves every slot, so an edit that used old positions would land in the wrong line.
  const keys = "ab\ncd\nef\ngh\n";
  const working = code.status.locator(".codicon-loading");
  await expect(async () => {
    await code.typeSteadily("\n");
    expect((await code.lines())[0]).toBe("");
  }).toPass();
  let typed = "\n".repeat((await code.lines()).indexOf("----"));
  await expect(working).toBeVisible();
  await model.release("typing");
  do {
    await code.typeSteadily(keys);
    typed += keys;
  } while (await working.isVisible());
  await page.keyboard.press("Control+S");
  await expect.poll(() => scratch.read("race.txt")).toBe(typed + slots("new"));
  await code.run("dsh: Open Chat");
  await chat.finished("All edited.");
  await chat.button("Keep all").click();
});

test("among many hunks, the marks follow the view", async () => {
  const lines = Array.from({ length: 300 }, (_, index) => `slot ${index} old\nrest ${index}\n`);
  scratch.write("many.txt", lines.join(""));
  await code.open("many.txt");
  await model.script(calls(bash("sed -i s/old/new/ many.txt")), says("All swapped."));
  await chat.ask("Swap", "All swapped.");
  await expect(code.lens("Keep").first()).toBeVisible();
  await code.open("many.txt");
  await page.keyboard.press("Control+End");
  await expect.poll(() => code.lines()).toContain("slot 299 new");
  await expect(code.lens("Keep").filter({ visible: true }).first()).toBeInViewport();
  await chat.button("Keep all").click();
  await expect(code.lens("Keep")).toHaveCount(0);
});

test("a killed server is restarted, with the session and the unsaved text", async () => {
  await chat.startNew();
  scratch.write("draft.txt", "beta\n");
  await code.open("draft.txt");
  await page.keyboard.type("unsaved ");
  await model.script(says("Cut short", "never"));
  await chat.send("Take your time");
  await expect(chat.nodes("assistant")).toContainText("Cut short");
  code.killServer();
  await expect(code.toasts).toContainText(
    "The dsh server was stopped by SIGKILL. It was restarted",
  );
  await expect(chat.nodes("notice")).toContainText("dsh stopped during this turn");

  await model.script(
    calls(read("draft.txt")),
    calls(edit("draft.txt", "beta", "delta")),
    says("Back again."),
  );
  await chat.ask("Go on", "Back again.");
  expect(await model.lastRequest()).toMatch(/Take your time.*unsaved /);
  await code.run("File: Save");
});

test("a missing or outdated server is named", async () => {
  const alert = chat.root.getByRole("alert");
  code.configure({ "dsh.server.path": scratch.path("absent") });
  await expect(alert).toContainText(`There is no dsh server at ${scratch.path("absent")}`);

  const hello = JSON.stringify({
    jsonrpc: "2.0",
    id: 0,
    result: { capabilities: { experimental: { dsh: { version: 0 } } } },
  });
  const script = `#!/bin/sh\nread header\nprintf 'Content-Length: ${hello.length}\\r\\n\\r\\n${hello}'\nexec cat >/dev/null\n`;
  code.configure({ "dsh.server.path": scratch.write("../old-dsh", script, 0o755) });
  await expect(alert).toContainText("Update the server.");

  code.configure({});
  await expect(alert).toBeHidden();
  await model.script(says("Found again."));
  await chat.composer.fill("Hello");
  await chat.button("Send").click();
  await chat.finished("Found again.");
});

test("a window that reloads mid-turn comes back with its session and its hunks", async () => {
  await model.script(says("Interrupted", "never"));
  await chat.send("Once more");
  await expect(chat.nodes("assistant").last()).toContainText("Interrupted");
  const reloaded = page.waitForEvent("load");
  await code.run("Developer: Reload Window");
  await reloaded;
  await expect(chat.nodes("user").last()).toHaveText("Once more", { timeout: 240_000 });
  await expect(code.lens("Keep")).toHaveCount(1);
  await model.script(says("Still here."));
  await chat.ask("Are you there?", "Still here.");
});

test("a preset is picked, and a plan, todos, a subagent and a goal show in the chat", async () => {
  await code.widenSideBar();
  await chat.startNew();
  for (const preset of ["minimal", "default"]) {
    await chat.button(/^Preset/).click();
    await chat.root.getByRole("combobox").fill(preset);
    await page.keyboard.press("Enter");
    await expect(chat.button(new RegExp(`^Preset.*${preset}`))).toBeVisible();
  }

  const todos = [
    { content: "Find the callers", status: "completed" },
    { content: "Rename them", status: "in_progress" },
  ];
  await model.script(
    calls({ name: "exit_plan_mode", arguments: { plan: "## Steps\n\n1. Find **all** callers" } }),
    calls({ name: "subagent", arguments: { description: "Find callers", prompt: "Look" } }),
    says("There are two."),
    calls({ name: "todo_write", arguments: { todos } }),
    says("Under way."),
    calls({ name: "update_goal", arguments: { status: "complete", note: "The tests pass." } }),
    says("All done."),
  );
  await chat.send("/plan Rename total");
  await expect(chat.root.getByRole("heading", { name: "Steps" })).toBeVisible();
  await chat.button("Allow").click();
  await chat.finished("Under way.");
  await chat.ask("/goal Make the tests pass", "All done.");

  for (const text of ["Find callers", "Rename them", "Goal complete"]) {
    await expect(chat.root.getByText(text).last()).toBeVisible();
  }
  await page.screenshot({ path: test.info().outputPath("range.png") });
});
