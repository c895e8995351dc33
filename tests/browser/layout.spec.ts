import { expect } from "@playwright/test";
import { calls, write } from "../chat/model";
import { runShowcase, writeShowcase } from "../chat/showcase";
import { test } from "./fixtures";

test("every control has a name and fits in 300 px, in light and dark", async ({
  page,
  chat,
  model,
  scratch,
}, info) => {
  writeShowcase(scratch);
  await runShowcase(chat, model);
  await page.screenshot({ path: info.outputPath("wide.png") });

  await page.setViewportSize({ width: 300, height: 900 });
  await model.script(calls(write(".vscode/tasks.json", '{ "version": "2.0.0" }\n')));
  await chat.send("Add a task for it");
  await expect(chat.button("Allow")).toBeVisible();
  await chat.button("1 file changed").click();
  await chat.composer.fill("Then commit");

  const backgrounds = new Set<string>();
  for (const colorScheme of ["light", "dark"] as const) {
    await page.emulateMedia({ colorScheme });
    backgrounds.add(await page.evaluate(() => getComputedStyle(document.body).backgroundColor));
    await page.screenshot({ path: info.outputPath(`narrow-${colorScheme}.png`) });
  }
  expect(backgrounds.size).toBe(2);
  for (const control of await page.locator("button:visible, input:visible, textarea").all()) {
    await expect(control).toHaveAccessibleName(/\w/);
    expect(
      await control.evaluate((element) => element.getBoundingClientRect().right),
    ).toBeLessThanOrEqual(300);
  }
});
