import { expect } from "@playwright/test";
import { bash, calls, type Reply, says, write } from "../chat/model";
import { openChat, test } from "./fixtures";

test("two tabs share one live session, and the first answer wins", async ({
  page,
  context,
  chat,
  model,
}) => {
  await model.script(
    { text: ["Half"], calls: [write(".vscode/a.json", "{}\n")], hold: "half" },
    says("Both see this."),
  );
  await chat.send("Begin");
  await expect(chat.nodes("assistant")).toHaveText("Half");
  expect(page.url()).not.toContain("token");

  const other = await openChat(await context.newPage(), page.url());
  await expect(other.nodes("assistant")).toHaveText("Half");
  await model.release("half");
  await expect(chat.button("Allow")).toBeVisible();
  await other.button("Allow").click();
  for (const tab of [chat, other]) {
    await tab.finished("Both see this.");
    await expect(tab.nodes("approval")).toContainText(["Allowed"]);
  }
});

test("sessions run side by side, and are renamed, found, resumed and deleted", async ({
  page,
  chat,
  model,
}) => {
  await model.script(says("About apples", "apples"), says("About pears"));
  await chat.send("Apples?");
  await expect(chat.nodes("assistant")).toContainText("About apples");
  await chat.button("Rename chat").click();
  await page.getByLabel("Title").fill("Orchard");
  await page.keyboard.press("Enter");
  await chat.startNew();
  await chat.ask("Pears?", "About pears");
  await expect(chat.button("working Orchard")).toBeVisible();
  await model.release("apples");
  await chat.button("Close Orchard").click();

  await chat.button("Past chats").click();
  const entries = page.getByRole("main").getByRole("listitem");
  await expect(entries).toHaveCount(2);
  await page.getByRole("searchbox").fill("about apples");
  await expect(entries).toHaveCount(1);
  await chat.button(/^Orchard/).click();
  await chat.finished("About apples");

  await chat.button("Past chats").click();
  await chat.button("Delete Orchard").click();
  await chat.button("Delete").click();
  await expect(entries).toHaveCount(1);
  await expect(page.getByRole("navigation")).not.toContainText("Orchard");
});

test("a message is a point to fork from and to rewind to", async ({
  page,
  chat,
  model,
  scratch,
}) => {
  await model.script(says("One."), calls(write("new.txt", "text\n")), says("Two."));
  await chat.ask("First", "One.");
  await chat.ask("Second", "Two.");
  await chat.button("Fork from before this message").last().click();
  await expect(chat.nodes("user")).toHaveText(["First"]);
  await expect(chat.composer).toHaveValue("Second");

  await page.getByRole("navigation").getByRole("button").first().click();
  await expect(chat.nodes("user")).toHaveText(["First", "Second"]);
  await chat.button("Rewind to before this message").last().click();
  await expect(chat.nodes("user")).toHaveText(["First"]);
  await expect(chat.composer).toHaveValue("Second");
  expect(() => scratch.read("new.txt")).toThrow("ENOENT");
});

test("older messages load on scrolling up, and the view stays put while text streams", async ({
  page,
  chat,
  model,
}) => {
  const steps = Array.from({ length: 90 }, (_, index) => ({
    text: [`Step ${index}.`],
    calls: [write(`${index}.txt`, "x")],
  }));
  await model.script(...steps, says("All written."));
  await chat.ask("Write many", "All written.");
  await page.reload();
  await expect(page.getByText("All written.")).toBeInViewport();
  await expect(chat.nodes("user")).toHaveCount(0);
  await expect(async () => {
    await page.getByRole("main").evaluate((main) => main.scrollBy(0, -main.scrollHeight));
    await expect(chat.nodes("user")).toBeInViewport({ timeout: 1000 });
  }).toPass();
  await expect(chat.nodes("assistant")).toHaveCount(91);

  await model.script(says("Held.", "held"), says("line\n\n".repeat(50) + "Grown."));
  await chat.send("More");
  await chat.send("And more");
  await expect(page.getByText("Held.")).toBeInViewport();
  await page.getByText("Step 80.").scrollIntoViewIfNeeded();
  await model.release("held");
  await chat.finished("Grown.");
  await expect(page.getByText("Step 80.")).toBeInViewport();
  await chat.button("Latest").click();
  await expect(page.getByText("Grown.")).toBeInViewport();
});

test("a long session reloads mid-turn with paged history, one approval, and a Stop that works", async ({
  page,
  chat,
  model,
}) => {
  const globs = (step: number): Reply =>
    calls(
      ...Array.from({ length: 100 }, (_, index) => ({
        name: "glob",
        arguments: { pattern: `none-${step}-${index}` },
      })),
    );
  await model.script(
    calls(bash("yes | head -c 10000000")),
    ...Array.from({ length: 20 }, (_, step) => globs(step)),
    calls(write(".vscode/a.json", "{}\n")),
  );
  await chat.send("Work");
  await expect(page.locator(".asking")).toBeVisible({ timeout: 240_000 });
  await page.reload();
  await expect(chat.button("Allow")).toHaveCount(1);
  await expect(chat.button("Earlier messages")).toBeAttached();
  await chat.button("Stop").click();
  await expect(chat.nodes("approval")).toContainText(["Cancelled"]);
  await expect(chat.button("Send")).toBeVisible();
});

test("a session that is open elsewhere, or damaged, goes on in a copy", async ({
  page,
  chat,
  server,
  serve,
  model,
  scratch,
}) => {
  await model.script(says("One."), says("Two."));
  await chat.ask("First", "One.");
  await chat.ask("Second", "Two.");
  const address = new URL(page.url()).hash;
  const log = `../dsh/sessions/${address.replace("#session=", "")}.jsonl`;

  const { url } = await serve();
  const other = await openChat(await page.context().newPage(), url);
  await other.button("Past chats").click();
  await other.root.locator(".entry").click();
  await expect(other.root.getByRole("alert")).toContainText("open in another dsh process");
  await other.button("Continue in a copy").click();
  await other.finished("Two.");

  await server.stop();
  const damaged = scratch.read(log).replace(/.*"Two\.".*/, "{ damage");
  scratch.write(log, damaged);
  await openChat(page, url + address.replace("#", "&"));
  await expect(page.getByRole("alert")).toContainText(/line \d+/);
  await chat.button("Continue in a copy").click();
  await expect(chat.nodes("assistant")).toHaveText(["One."]);
  expect(scratch.read(log)).toBe(damaged);
});

test("what version 1 of the chat saved is taken up", async ({ page, server }) => {
  const saved =
    '{"version":1,"tabs":[{"sessionId":"gone","draft":"half"}],"current":"gone","history":["Earlier"]}';
  await page.addInitScript((text) => sessionStorage.setItem("dsh.chat", text), saved);
  const chat = await openChat(page, server.url);
  await expect(page).toHaveURL(/#session=(?!gone)/);
  await expect(chat.composer).toHaveValue("half");
  await chat.composer.clear();
  await chat.composer.press("ArrowUp");
  await expect(chat.composer).toHaveValue("Earlier");
});

test("a lost server is reported, and its new link brings the session and the draft back", async ({
  page,
  chat,
  server,
  serve,
  model,
}) => {
  await model.script(says("Kept."));
  await chat.ask("Remember", "Kept.");
  await chat.composer.fill("half a thought");
  await server.stop();
  await expect(page.getByRole("alert")).toContainText("The connection to dsh was lost");

  await openChat(page, (await serve({ args: ["--port", new URL(server.url).port] })).url);
  await chat.finished("Kept.");
  await expect(chat.composer).toHaveValue("half a thought");
});
