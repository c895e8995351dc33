import { once } from "node:events";
import { get, type IncomingMessage } from "node:http";
import { expect } from "@playwright/test";
import { calls, read, says } from "../chat/model";
import { test } from "./fixtures";

const HOSTILE = `<script>document.title = "taken"</script>

<img src="/beacon" onerror="document.title = 'taken'"> <iframe src="/beacon"></iframe>

<a href="javascript:alert(1)">raw</a> <style>body { display: none }</style>

![leak](https://example.com/beacon?secret=1) ![inline](data:image/svg+xml,<svg/>)

[script](javascript:alert(1)) [entity](jav&#x61;script:alert(1)) [run](command:workbench.action.quit)
[data](data:text/html,x) [app](vscode://x/y) [share](//example.com/x) <javascript:alert(1)>
[fine](https://example.com/ "a\\" onclick=\\"alert(1)")

\`\`\`html"><img src=/beacon>
</code></pre><img src=/beacon onerror=alert(1)>
\`\`\`

${"> ".repeat(5000)}deep

${"[".repeat(5000)}

Survived.`;

test("hostile text from the model, a file and the user stays text", async ({
  page,
  chat,
  model,
  scratch,
}) => {
  const requests: string[] = [];
  page.on("request", (request) => requests.push(request.url()));
  const file = "<img src=beacon>.txt";
  scratch.write(file, HOSTILE);
  await model.script(calls(read(file)), says(HOSTILE));
  await chat.ask("<img src=/beacon> **plain**", "Survived.");
  await chat.nodes("tool").locator("summary").click();
  await chat.nodes("assistant").locator("pre").scrollIntoViewIfNeeded();
  await expect(page.locator(".hljs-tag").first()).toBeVisible();

  const log = page.getByRole("log");
  await expect(chat.nodes("user")).toHaveText("<img src=/beacon> **plain**");
  for (const kind of ["tool", "assistant"])
    await expect(chat.nodes(kind)).toContainText('<script>document.title = "taken"</script>');
  await expect(log.locator("script, img, iframe, style, [onerror], [onclick]")).toHaveCount(0);
  const links = await log
    .locator("a")
    .evaluateAll((all) => all.map((link) => link.getAttribute("href")));
  expect(links).toEqual(["https://example.com/beacon?secret=1", "https://example.com/"]);
  expect(requests.filter((url) => !url.endsWith("/icon.svg"))).toEqual([]);
});

test("a wrong token, Origin or Host is refused", async ({ page, server }) => {
  const { origin, hash } = new URL(server.url);
  const upgrade = async (
    query: string,
    headers: Record<string, string>,
  ): Promise<number | undefined> => {
    const handshake = {
      connection: "Upgrade",
      upgrade: "websocket",
      "sec-websocket-version": "13",
      "sec-websocket-key": btoa("sixteen bytes ok"),
    };
    const request = get(`${origin}/rpc?${query}`, {
      headers: { ...handshake, origin, ...headers },
    });
    const [response] = (await Promise.race([
      once(request, "response"),
      once(request, "upgrade"),
    ])) as [IncomingMessage];
    response.socket.destroy();
    return response.statusCode;
  };
  const token = hash.slice(1);
  expect(await upgrade(token, {})).toBe(101);
  expect(await upgrade("", {})).toBe(401);
  expect(await upgrade("token=wrong", {})).toBe(401);
  expect(await upgrade(token, { origin: "http://example.com" })).toBe(403);
  expect(await upgrade(token, { host: "example.com" })).toBe(403);

  const response = await page.goto(`${origin}/#token=wrong`);
  expect(response?.headers()["content-security-policy"]).toContain("default-src 'none'");
  await expect(page.getByRole("alert")).toContainText("token is wrong");
  await expect(page.getByRole("textbox")).toHaveCount(0);
});
