// Prints how fast a session of 2,000 messages opens, and any main-thread task over 50 ms while
// 20,000 deltas stream into it.

import { expect, type Page } from "@playwright/test";
import { openChat, test } from "../../browser/fixtures";
import type { ChatPage } from "../../chat/chat-page";
import { type Model, says } from "../../chat/model";
import { appears, report } from "./cost";

const TURNS = 1000;
const DELTAS = 20_000;
const OPENINGS = 7;

const CODE =
  "fn area(width: u32, height: u32) -> u32 {\n    // In square metres.\n    width * height\n}\n";
const SENTENCE = "The **parser** reads `tokens` until the input ends, and then it returns. ";
const SECTION = `## Step\n\n${SENTENCE.repeat(3)}\n\n- one\n- two\n\n\`\`\`rust\n${CODE}\`\`\`\n\n`;
const SHAPES = {
  "prose, lists and code": SECTION.repeat(1000),
  "one code block": "```rust\n" + CODE.repeat(1000),
  "one list": `- ${SENTENCE}\n`.repeat(2000),
  "one paragraph": SENTENCE.repeat(2000),
};

/** Four characters each, about a token. */
function deltas(text: string): string[] {
  return Array.from({ length: DELTAS }, (_, index) => text.slice(index * 4, index * 4 + 4));
}

/** Runs the turns over a connection of its own, as typing them would take minutes. */
async function fill(page: Page, model: Model, url: string): Promise<void> {
  await model.script(
    ...Array.from({ length: TURNS }, (_, turn) =>
      says(`${SENTENCE}\n\n\`\`\`rust\n${CODE}\`\`\`\n\nReply ${turn}.`),
    ),
  );
  await page.evaluate(
    async ({ token, turns }) => {
      const socket = new WebSocket(`ws://${location.host}/rpc?${token}`);
      await new Promise((resolve) => (socket.onopen = resolve));
      const request = (method: string, params: object): Promise<void> =>
        new Promise((resolve) => {
          socket.onmessage = ({ data }: MessageEvent<string>) => {
            if ("id" in JSON.parse(data)) resolve();
          };
          socket.send(JSON.stringify({ jsonrpc: "2.0", id: 1, method, params }));
        });
      const sessionId = new URLSearchParams(location.hash.slice(1)).get("session");
      await request("initialize", { capabilities: {} });
      await request("dsh/session/open", { sessionId });
      for (let turn = 0; turn < turns; turn++)
        await request("dsh/agent/run", { sessionId, content: `Prompt ${turn}` });
      socket.close();
    },
    { token: new URL(url).hash.slice(1), turns: TURNS },
  );
}

/** From the click in the list of past chats to the painted conversation. */
async function timeOpening(chat: ChatPage): Promise<number> {
  await chat.button("Past chats").click();
  return chat.root.locator(".entry").evaluate(async (entry: HTMLElement) => {
    const start = performance.now();
    entry.click();
    while (!document.querySelector(".node")) await new Promise(requestAnimationFrame);
    await new Promise((resolve) => setTimeout(resolve));
    return performance.now() - start;
  });
}

test("the chat with 2,000 messages", async ({ page, serve, model }) => {
  test.setTimeout(1_800_000);
  let server = await serve();
  const chat = await openChat(page, server.url);
  await fill(page, model, server.url);
  await chat.finished(`Reply ${TURNS - 1}.`);

  const openings: number[] = [];
  for (let round = 0; round < OPENINGS; round++) {
    await server.stop();
    server = await serve();
    await openChat(page, server.url);
    openings.push(Math.round(await timeOpening(chat)));
  }
  openings.sort((a, b) => a - b);
  console.log(
    `Opening from disk: median ${openings[OPENINGS >> 1] ?? 0} ms, of ${openings.join(", ")}`,
  );

  const stallOnPurpose = (): Promise<unknown> =>
    page.evaluate(async () => {
      await new Promise((resolve) => setTimeout(resolve));
      for (const start = performance.now(); performance.now() < start + 80;);
      await new Promise((resolve) => setTimeout(resolve, 200));
    });
  expect(await report(page, "A stall on purpose, which must show", stallOnPurpose)).not.toEqual([]);

  for (const [shape, text] of Object.entries(SHAPES)) {
    for (const pauseMs of [0, 1]) {
      await model.script({ text: deltas(text), pauseMs });
      await report(page, `${shape}, ${pauseMs ? "paced" : "at full speed"}`, async () => {
        await chat.send("Go on");
        await appears(page, ".stop");
        await appears(page, "[aria-label=Send]");
      });
    }
  }
});
