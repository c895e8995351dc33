import { expect } from "@playwright/test";
import { bash, calls, edit, read, says, write } from "../chat/model";
import { openChat, test } from "./fixtures";

const DOCUMENT = `# Plan

Intro with **bold**, a [link](https://example.com/a) and \`code\`.
Setext heading
---

1. first

2. second
   - [x] done
   - [ ] open

| left | right |
|:--|--:|
| a | b |

\`\`\`rust
fn main() {}

// still code
\`\`\`

> quote

    indented

The end, by [reference].

[reference]: https://example.com/b
`;

test("a streamed reply ends up as it looks when drawn whole", async ({ page, chat, model }) => {
  await model.script({ reasoning: ["Let me think."], text: Array.from(DOCUMENT), pauseMs: 8 });
  await chat.ask("Plan it", "The end, by reference.");
  const reply = chat.nodes("assistant");
  await expect(reply.locator(".hljs-keyword")).toHaveText("fn");
  await expect(reply.getByRole("img", { name: "done" })).toBeVisible();
  await expect(reply.getByRole("cell", { name: "b" })).toHaveCSS("text-align", "right");
  const streamed = await reply.ariaSnapshot();

  await page.reload();
  await expect.poll(() => reply.ariaSnapshot()).toBe(streamed);
  await expect(page.getByText("Let me think.")).toBeHidden();
  await page.getByText("Reasoning").click();
  await expect(page.getByText("Let me think.")).toBeVisible();
  await chat.button("Copy code").first().click();
  await expect
    .poll(() => page.evaluate(() => navigator.clipboard.readText()))
    .toBe("fn main() {}\n\n// still code");
  await page.getByRole("group", { name: "Usage" }).hover();
  await expect(page.getByRole("group", { name: "Usage" })).toContainText("Cache hits60%");
});

test("the first run asks for a key, once", async ({ page, serve, model }) => {
  const chat = await openChat(page, (await serve({ keyless: true })).url);
  await chat.button("Not now").click();
  await chat.send("Hello");
  await chat.button("Enter an API key").click();
  await chat.saveKey();

  await openChat(page, (await serve({ keyless: true })).url);
  await model.script(says("Hello back."));
  await chat.ask("Hello", "Hello back.");
  await expect(page.getByLabel("API key")).toBeHidden();
});

test("retries and errors are shown", async ({ chat, model }) => {
  await model.script({ status: 503, message: "overloaded" }, { status: 401, message: "bad key" });
  await chat.send("Hello");
  await expect(chat.nodes("notice").first()).toContainText("Retry 1 of");
  await expect(chat.button("Enter an API key")).toBeVisible();
});

test("a reply that ends inside a tool call leaves the chat", async ({ chat, model, scratch }) => {
  await model.script(
    { text: ["Half said"], calls: [write("a.txt", "x")], fault: "cut" },
    says("Whole."),
  );
  await chat.ask("Write it", "Whole.");
  await expect(chat.nodes("assistant")).toHaveText(["Whole."]);
  await expect(chat.nodes("tool")).toHaveCount(0);
  expect(() => scratch.read("a.txt")).toThrow("ENOENT");
});

test("queue, steer and Stop are distinct, and Stop loses no text", async ({
  page,
  chat,
  model,
}) => {
  await model.script(says("Working on it", "first"), says("Steered.", "second"));
  await chat.send("Start");
  await expect(chat.nodes("assistant")).toContainText("Working on it");
  await chat.send("afterwards");
  await chat.send("never mind");
  await chat.composer.fill("right now");
  await chat.button("Steer").click();
  const waiting = page.getByRole("list", { name: "Waiting messages" }).getByRole("listitem");
  await expect(waiting).toHaveCount(3);
  await waiting.filter({ hasText: "never mind" }).getByRole("button").click();
  await expect(waiting).toHaveCount(2);

  await model.release("first");
  await expect(chat.nodes("assistant").last()).toContainText("Steered.");
  expect(await model.lastRequest()).toContain("right now");
  expect(await model.lastRequest()).not.toContain("afterwards");
  await expect(waiting).toHaveText(["Queuedafterwards"]);

  const long = "at the last moment ".repeat(200);
  await chat.send(long);
  await chat.composer.press("Escape");
  await expect(chat.nodes("notice")).toContainText("Stopped.");
  await expect(chat.composer).toHaveValue(`afterwards\n\n${long}`);
});

test("the composer completes, recalls, takes images and waits for the IME", async ({
  page,
  chat,
  model,
  scratch,
}) => {
  scratch.write("src/needle.txt", "found in the haystack\n");
  await chat.composer.pressSequentially("/hel");
  await expect(page.getByRole("option").first()).toContainText("help");
  await chat.composer.press("Tab");
  await chat.composer.press("Enter");
  await expect(chat.nodes("command")).toContainText("List the commands");

  await chat.composer.pressSequentially("See @need");
  await expect(page.getByRole("option")).toHaveText(["src/needle.txt"]);
  await page.getByRole("option").click();
  const ime = await page.context().newCDPSession(page);
  await ime.send("Input.imeSetComposition", { text: "ねこ", selectionStart: 2, selectionEnd: 2 });
  await ime.send("Input.dispatchKeyEvent", {
    type: "rawKeyDown",
    key: "Enter",
    windowsVirtualKeyCode: 229,
  });
  await ime.send("Input.insertText", { text: "猫" });
  await expect(chat.composer).toHaveValue("See @src/needle.txt 猫");
  await model.script(says("Seen."));
  await chat.composer.press("Enter");
  await chat.finished("Seen.");
  expect(await model.lastRequest()).toContain("found in the haystack");

  await chat.composer.press("ArrowUp");
  await expect(chat.composer).toHaveValue("See @src/needle.txt 猫");
  await page.evaluate(async () => {
    const canvas = new OffscreenCanvas(8, 8);
    canvas.getContext("2d")?.fillRect(0, 0, 8, 8);
    await navigator.clipboard.write([
      new ClipboardItem({ "image/png": await canvas.convertToBlob() }),
    ]);
  });
  await chat.composer.press("Control+V");
  await expect(page.getByAltText("Attached image")).toBeVisible();
  await model.script(says("Pictured."));
  await chat.composer.press("Enter");
  await expect(chat.nodes("user").last().getByAltText("Attached image")).toHaveJSProperty(
    "naturalWidth",
    8,
  );
});

test("a picker changes a setting from the keyboard", async ({ page, chat }) => {
  await chat.button(/^Permission/).click();
  await page.getByRole("combobox").fill("read-only");
  await page.keyboard.press("Enter");
  await expect(chat.button(/^Permission.*read.only/i)).toBeVisible();
  await expect(chat.composer).toBeFocused();
});

test("approvals and questions are answered from the keyboard", async ({
  page,
  chat,
  model,
  scratch,
}) => {
  const options = [{ label: "Red" }, { label: "Blue" }];
  await model.script(
    calls(write(".vscode/a.json", "allowed\n")),
    calls(write(".vscode/b.json", "rejected\n")),
    calls({
      name: "ask_user_question",
      arguments: { questions: [{ id: "q", question: "Which colour?", options }] },
    }),
    says("Noted."),
  );
  await chat.send("Set up");
  await expect(page.getByRole("region", { name: /Approval.*a\.json/ })).toBeVisible();
  await page.keyboard.press("Control+Enter");
  await expect(page.getByRole("region", { name: /Approval.*b\.json/ })).toBeVisible();
  await page.getByLabel("Reject with a comment").fill("leave that file alone");
  await page.keyboard.press("Enter");

  await expect(page.getByRole("radio", { name: "Red" })).toBeFocused();
  await page.keyboard.press("ArrowDown");
  await page.keyboard.press("Enter");
  await chat.finished("Noted.");
  await expect(chat.nodes("question")).toHaveText("Which colour?Blue");
  expect(await model.lastRequest()).toContain("leave that file alone");
  expect(scratch.read(".vscode/a.json")).toBe("allowed\n");
  expect(() => scratch.read(".vscode/b.json")).toThrow("ENOENT");
});

test("a card takes keys as it appears, and the end of a turn waits for no timer", async ({
  page,
  chat,
  model,
}) => {
  await model.script(calls(write(".vscode/a.json", "{}\n")), {
    text: ["One ", "two"],
    hold: "end",
  });
  await page.evaluate(() => {
    const key = new KeyboardEvent("keydown", { key: "Enter", ctrlKey: true });
    const observer = new MutationObserver(() => {
      if (!document.querySelector(".asking")) return;
      observer.disconnect();
      document.body.dispatchEvent(key);
    });
    observer.observe(document.body, { childList: true, subtree: true });
  });
  await chat.send("Set up");
  await expect(chat.nodes("assistant")).toHaveText("One two");

  await page.evaluate(() => Object.assign(window, { setTimeout: () => 1 }));
  await model.script(says("Three"));
  await chat.send("Next");
  await model.release("end");
  await chat.finished("Three");
  await expect(chat.button("Copy reply")).toHaveCount(2);
});

test("a command's output shows while it runs", async ({ chat, model, scratch }) => {
  await model.script(
    calls(
      bash(
        "printf '41\\r\\033[31m%s\\033[0m\\n' $((6 * 7)); until [ -e go ]; do sleep 0.1; done; exit 3",
      ),
    ),
    says("It failed."),
  );
  await chat.send("Run it");
  await expect(chat.nodes("tool").locator(".output")).toHaveText("42");
  scratch.write("go", "");
  await chat.finished("It failed.");
  await expect(chat.nodes("tool")).toContainText("exit 3");
});

test("changes are kept and rejected hunk by hunk", async ({ page, chat, model, scratch }) => {
  const middle = "same\n".repeat(10);
  scratch.write("a.txt", `cat\n${middle}red\n`);
  await model.script(
    calls(read("a.txt")),
    calls(edit("a.txt", "cat", "dog"), edit("a.txt", "red", "blue")),
    says("Swapped."),
  );
  await chat.ask("Swap", "Swapped.");
  await expect(chat.nodes("tool").nth(1).locator("ins")).toHaveText("+dog");

  await chat.button("1 file changed").click();
  await chat.button(/^a\.txt/).click();
  await chat.button("Reject the change at line 12").click();
  await expect.poll(() => scratch.read("a.txt")).toBe(`dog\n${middle}red\n`);
  await chat.button("Keep all").click();
  await expect(page.getByRole("region", { name: "Changed files" })).toBeHidden();
  expect(scratch.read("a.txt")).toBe(`dog\n${middle}red\n`);
});

test("a plugin's renderer draws its kind, and a broken one falls back to text", async ({
  page,
  serve,
  model,
  scratch,
}) => {
  const renderer = (kind: string, body: string): object => ({
    id: `draw-${kind}`,
    name: "chat-renderer",
    config: {
      kind,
      file: scratch.write(`../${kind}.js`, `export default (node, element) => { ${body} };`),
    },
  });
  const rows = [
    renderer("assistant", "element.textContent = node.text.toUpperCase();"),
    renderer("user", "throw new Error('broken');"),
  ];
  const patch = scratch.write("../patch.yml", JSON.stringify([{ insert: rows }]));
  const chat = await openChat(page, (await serve({ args: ["--port", "0", "--patch", patch] })).url);
  await model.script(says("quiet words"));
  await chat.ask("Say **it**", "QUIET WORDS");
  await expect(chat.nodes("user").locator("strong")).toHaveText("it");
});
