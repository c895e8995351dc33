import { expect, type FrameLocator, type Locator, type Page } from "@playwright/test";

/** The chat as a person uses it, in either host. */
export class ChatPage {
  readonly composer: Locator;

  constructor(readonly root: Page | FrameLocator) {
    this.composer = root.getByRole("textbox", { name: "Message" });
  }

  button(name: string | RegExp): Locator {
    return this.root.getByRole("button", { name, exact: true });
  }

  nodes(kind: string): Locator {
    return this.root.locator(`.node[data-kind="${kind}"]`);
  }

  async send(text: string): Promise<void> {
    await this.composer.fill(text);
    await this.composer.press("Enter");
  }

  /** Waits for the turn whose last reply has this text to end. */
  async finished(reply: string): Promise<void> {
    await expect(this.nodes("assistant").last()).toContainText(reply);
    await expect(this.button("Send")).toBeVisible();
  }

  async ask(text: string, reply: string): Promise<void> {
    await this.send(text);
    await this.finished(reply);
  }

  async startNew(): Promise<void> {
    await this.button("Start a new chat").click();
    await expect(this.root.getByRole("heading", { name: "dsh" })).toBeVisible();
  }

  async saveKey(): Promise<void> {
    await this.root.getByLabel("API key").fill("sk-scripted");
    await this.button("Save key").click();
    await expect(this.root.getByLabel("API key")).toBeHidden();
  }
}
