// Many hunks, bytes and steps in the browser's chat, each at two sizes.

import { expect, type Page } from "@playwright/test";
import { test } from "../../browser/fixtures";
import type { ChatPage } from "../../chat/chat-page";
import { bash, calls, edit, type Model, read, type Reply, says, write } from "../../chat/model";
import { appears, report, slots } from "./cost";

async function turn(
  name: string,
  page: Page,
  chat: ChatPage,
  model: Model,
  replies: Reply[],
): Promise<void> {
  await model.script(...replies, says("# Done"));
  await report(page, name, async () => {
    await chat.send("Go on");
    await appears(page, ".assistant h1");
    await appears(page, ".changes");
  });
}

async function review(page: Page, chat: ChatPage): Promise<void> {
  await report(page, "  then the list, with a file's hunks", async () => {
    await page.locator(".changes [aria-expanded]").click();
    await page.locator(".changes li [aria-expanded]").first().click();
    await appears(page, ".hunk");
  });
  await report(page, "  then all kept", async () => {
    await chat.button("Keep all").click();
    await expect(page.locator(".changes")).toBeHidden();
  });
}

for (const scale of [1, 10]) {
  for (const files of [1, 50 * scale]) {
    const hunks = 500 * scale;
    test(`${hunks} hunks in ${files} files`, async ({ page, chat, model, scratch }, { title }) => {
      for (let file = 0; file < files; file++) scratch.write(`${file}.txt`, slots(hunks / files));
      await turn(title, page, chat, model, [calls(bash("sed -i s/old/new/ *.txt"))]);
      await review(page, chat);
    });
  }

  test(`a streamed write of ${scale / 2} MB`, async ({ page, chat, model }, { title }) => {
    const content = `${"x".repeat(49)}\n`.repeat(10_000 * scale);
    await turn(title, page, chat, model, [calls({ ...write("a.txt", content), fragment: 64 })]);
    await review(page, chat);
  });

  const steps = 20 * scale;
  test(`${steps} steps, each with an edit`, async ({ page, chat, model, scratch }, { title }) => {
    scratch.write("a.txt", slots(steps));
    const edits = Array.from({ length: steps }, (_, slot) => ({
      text: [`Now **slot** ${slot}`],
      calls: [edit("a.txt", `slot ${slot} old`, `slot ${slot} new`)],
    }));
    await turn(title, page, chat, model, [calls(read("a.txt")), ...edits]);
  });
}
