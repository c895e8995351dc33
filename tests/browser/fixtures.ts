import { test as base, expect, type Page } from "@playwright/test";
import { ChatPage } from "../chat/chat-page";
import { Model } from "../chat/model";
import { SERVER, Service } from "../chat/processes";
import { Scratch } from "../chat/scratch";

interface Fixtures {
  scratch: Scratch;
  model: Model;
  /** Starts `dsh --profile web` in the workspace. */
  serve: (options?: { args?: string[]; keyless?: boolean }) => Promise<Service>;
  server: Service;
  chat: ChatPage;
}

export async function openChat(page: Page, url: string): Promise<ChatPage> {
  await page.goto(url);
  await expect(page).toHaveURL(/#session=/);
  return new ChatPage(page);
}

export const test = base.extend<Fixtures>({
  // eslint-disable-next-line no-empty-pattern -- Playwright reads a fixture's needs from this pattern.
  scratch: async ({}, use) => {
    const scratch = new Scratch();
    await use(scratch);
    scratch.remove();
  },
  // eslint-disable-next-line no-empty-pattern
  model: async ({}, use) => {
    const model = await Model.start();
    await use(model);
    await model.stop();
  },
  serve: async ({ scratch, model }, use) => {
    const started: Service[] = [];
    await use(async ({ args = ["--port", "0"], keyless = false } = {}) => {
      const env = {
        ...scratch.environment(model),
        DEEPSEEK_API_KEY: keyless ? undefined : "sk-scripted",
      };
      const server = await Service.start(SERVER, ["--profile", "web", "--no-open", ...args], {
        cwd: scratch.workspace,
        env,
      });
      started.push(server);
      return server;
    });
    for (const server of started) await server.stop();
  },
  server: async ({ serve }, use) => use(await serve()),
  chat: async ({ page, server }, use) => {
    const errors: Error[] = [];
    page.on("pageerror", (error) => errors.push(error));
    await use(await openChat(page, server.url));
    expect(errors).toEqual([]);
  },
});
