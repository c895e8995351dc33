// Many buffers and hunks in real VS Code, each at two sizes.

import { expect } from "@playwright/test";
import { test as base } from "../../browser/fixtures";
import { bash, calls, type Model, says } from "../../chat/model";
import { Workbench } from "../../vscode/workbench";
import { report, slots } from "./cost";

const test = base.extend<{ code: Workbench }>({
  code: async ({ browser, scratch, model }, use) => {
    const code = await Workbench.start(browser, scratch, model, {
      "security.workspace.trust.enabled": false,
      "workbench.editor.showTabs": "single",
    });
    await use(code);
    await code.stop();
  },
});

async function typeLines({ page, editor }: Workbench, name: string): Promise<void> {
  await editor.last().click();
  await report(page, name, () => page.keyboard.type("xxxxxxx\n".repeat(5), { delay: 30 }));
}

async function review(name: string, code: Workbench, model: Model): Promise<void> {
  const { page, chat } = code;
  await typeLines(code, "40 keys before the server starts");
  await code.run("File: Save");
  await report(page, "the chat opens", async () => {
    await code.status.click();
    await chat.saveKey();
  });
  await model.script(calls(bash("sed -i s/old/new/ *.txt")), says("Done."));
  await report(page, name, async () => {
    await chat.ask("Go on", "Done.");
    await expect(code.lens("Keep").first()).toBeAttached();
  });
  await typeLines(code, "  then 40 keys");
  await report(page, "  then all kept", async () => {
    await chat.button("Keep all").click();
    await expect(code.lens("Keep")).toHaveCount(0);
  });
}

for (const scale of [1, 10]) {
  const [hunks, files] = [500 * scale, 50 * scale];

  test(`${hunks} hunks in one buffer`, async ({ code, model, scratch }, { title }) => {
    scratch.write("a.txt", slots(hunks));
    await code.load();
    await code.open("a.txt");
    await review(title, code, model);
  });

  test(`${hunks} hunks in ${files} open buffers`, async ({ code, model, scratch }, { title }) => {
    for (let file = 0; file < files; file++) scratch.write(`${file}.txt`, slots(10));
    const next = { key: "f7", command: "workbench.action.nextEditorInGroup" };
    scratch.write("../data/User/keybindings.json", JSON.stringify([next]));
    await code.load();
    const { keyboard } = code.page;
    await code.page.locator(".explorer-item").first().click();
    await keyboard.press("Control+A");
    await keyboard.press("Control+Enter");
    // A tab loads its buffer when it is first shown.
    for (let file = 0; file < files; file++) {
      await code.editor.last().locator(`.monaco-editor[data-uri$="/${file}.txt"]`).waitFor();
      await keyboard.press("F7");
    }
    await review(title, code, model);
  });
}
