// Prints how fast a session of 2,000 messages opens, and the longest main-thread task while
// 20,000 deltas stream into it.

import { expect, type Page } from "@playwright/test";
import { openChat, test } from "../../browser/fixtures";
import type { ChatPage } from "../../chat/chat-page";
import { type Model, says } from "../../chat/model";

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

interface TraceEvent {
  name: string;
  pid: number;
  tid: number;
  dur?: number;
  tdur?: number;
  args: { name?: string };
}

/** The longest task of the page's main thread during `work`, in wall and in CPU time. */
async function longestTask(page: Page, work: () => Promise<unknown>): Promise<string> {
  const browser = page.context().browser();
  await browser?.startTracing(page, { categories: ["disabled-by-default-devtools.timeline"] });
  await work();
  const { traceEvents } = JSON.parse(String(await browser?.stopTracing())) as {
    traceEvents: TraceEvent[];
  };
  const thread = ({ pid, tid }: TraceEvent): string => `${pid}/${tid}`;
  const main = traceEvents.filter(({ args }) => args.name === "CrRendererMain").map(thread);
  const tasks = traceEvents.filter(
    (event) => event.name === "RunTask" && main.includes(thread(event)),
  );
  expect(tasks.length).toBeGreaterThan(0);
  const longest = (field: "dur" | "tdur"): string =>
    (tasks.reduce((most, task) => Math.max(most, task[field] ?? 0), 0) / 1000).toFixed(0);
  return `${longest("dur")} ms (${longest("tdur")} ms of CPU)`;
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

  for (const [shape, text] of Object.entries(SHAPES)) {
    for (const pauseMs of [0, 1]) {
      await model.script({ text: deltas(text), pauseMs });
      const stall = await longestTask(page, async () => {
        await chat.send("Go on");
        // Playwright's own look-ups walk the whole page, and would count as stalls.
        for (const button of [".stop", "[aria-label=Send]"]) {
          await page.waitForFunction((selector) => document.querySelector(selector), button, {
            timeout: 0,
          });
        }
        await page.evaluate(() => new Promise((resolve) => requestIdleCallback(resolve)));
      });
      console.log(`Longest task, ${shape}, ${pauseMs ? "paced" : "at full speed"}: ${stall}`);
    }
  }
});
