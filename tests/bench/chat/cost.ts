import type { Page } from "@playwright/test";

/** The last frame, and the refresh of the hunks, belong to the measurement. */
const SETTLE_MS = 300;

/**
 * Prints what `work` costs the page's main thread, and returns its tasks over 50 ms. Those come
 * from the Long Tasks API: recording a trace for so long causes stalls itself.
 */
export async function report(
  page: Page,
  name: string,
  work: () => Promise<unknown>,
): Promise<number[]> {
  const devtools = await page.context().newCDPSession(page);
  await devtools.send("Performance.enable", { timeDomain: "threadTicks" });
  const durations = await page.evaluateHandle(() => {
    const seen: number[] = [];
    new PerformanceObserver((list) => {
      seen.push(...list.getEntries().map(({ duration }) => duration));
    }).observe({ type: "longtask" });
    return seen;
  });
  const started = performance.now();
  await work();
  const time = performance.now() - started;
  await page.waitForTimeout(SETTLE_MS);
  const { metrics } = await devtools.send("Performance.getMetrics");
  const cpu = 1000 * (metrics.find((metric) => metric.name === "TaskDuration")?.value ?? NaN);
  await devtools.detach();
  const stalls = await durations.jsonValue();
  const worst = stalls.length ? `${stalls.length}, up to ${Math.max(...stalls)} ms` : "none";
  const figure = (value: number): string => value.toFixed().padStart(6);
  console.log(
    `${name.padEnd(46)}${figure(time)} ms,${figure(cpu)} ms of the page's CPU; tasks over 50 ms: ${worst}`,
  );
  return stalls;
}

/** Waits for an element. Playwright's own look-ups walk the whole page, and would count as stalls. */
export async function appears(page: Page, selector: string): Promise<void> {
  await page.waitForFunction((css) => document.querySelector(css), selector, { timeout: 0 });
}

/** Lines of which every fifth holds `old`. */
export function slots(count: number): string {
  const slot = (n: number): string => `slot ${n} old\na ${n}\nb ${n}\nc ${n}\nd ${n}\n`;
  return Array.from({ length: count }, (_, index) => slot(index)).join("");
}
