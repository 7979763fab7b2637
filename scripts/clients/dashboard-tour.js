// An operator's tour of the dashboard, for TestTheDashboardInABrowser.

import assert from "node:assert/strict";
import { browser, button, cue, desktop, finish, link, more, page, read, reader, region, row, sees, shoot } from "./browser.js";

const [markup] = more;
const background = () => page.evaluate(() => getComputedStyle(document.documentElement).backgroundColor);

// Without a link there is nothing to see, and a link works once.
await page.goto(link.split("#")[0]);
await sees(page.locator("main"), "navrad dashboard");
await shoot("login");
await page.goto(link);
await sees(page.locator("main"), "No teams yet");
await shoot("empty");
assert(!page.url().includes("login"));
const other = await browser.newPage();
await other.goto(link);
await sees(other.locator("main"), "has been used");
await other.close();

await cue("plan");
await sees(region("Approve the plan of run-1?"), "Fix the check");
await shoot("approval");
await button("Approve the plan of run-1").click();

await cue("run");
await page.getByRole("navigation").getByRole("link", { name: "team-1" }).click();
await sees(row("tester"), /MiB of 2 GiB/);
await row("tester").getByRole("progressbar", { name: "CPUs of tester" }).waitFor();
await sees(row("tester"), "podman");
await sees(region("GPUs"), "87% busy");
await sees(region("Model queues"), "1 waiting");
await page.getByRole("button", { name: /^Task verify, .* after fix/ }).waitFor();
for (const kind of ["queue", "start", "model", "tool"]) await page.locator(`.timeline rect.${kind}`).first().waitFor({ state: "attached" });
await shoot("light");
const light = await background();
await button("Theme").click();
assert.notEqual(await background(), light);
await shoot("dark");
await button("Theme").click();
await page.setViewportSize({ width: 420, height: 800 });
assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), 420);
await shoot("narrow");
await page.setViewportSize(desktop);
await read(button("Changes of coder"), "+func Check");
await shoot("diff");
await read(button("Open task audit"), "compares in plain text");
await read(button("Transcript of tester"), "still at work");
await cue("reply");
await sees(reader, "one more look");
await shoot("transcript");
await page.keyboard.press("Escape");

// What agents wrote is text, and the keyboard reaches it, whatever is redrawn meanwhile.
await cue("markup");
const hostile = page.getByRole("navigation").getByRole("link", { name: markup });
await sees(page.locator("aside li li"), "below");
await button("Teams").press("Enter");
for (let tabs = 0; !(await hostile.first().evaluate((a) => a === document.activeElement)); tabs++) {
	assert(tabs < 5, "Tab does not reach the team");
	await page.keyboard.press("Tab");
}
await page.keyboard.press("Enter");
await sees(page.getByRole("heading", { level: 1 }), markup);
await read(button(`Read ${markup}`), `value ${markup}`);
await read(button(`Transcript of ${markup}`), `output ${markup}`);
await reader.getByRole("button", { name: "Result" }).waitFor();
await read(button(`Result of ${markup}`), `output ${markup}\uFFFD`);
await shoot("markup");
await reader.getByRole("button", { name: "Release" }).click();
await sees(page.getByRole("status"), "Released");

await button("Pause slow").focus();
for (let redraws = 0; redraws < 2; redraws++) await page.waitForResponse(/team-detail/);
await button("Pause slow").click({ trial: true }); // waits until it is ready
await page.keyboard.press("Enter");
await sees(page.getByRole("status"), "Sent pause");
await cue("pause");
await button("Resume slow").click();
await sees(row("slow"), "running");
await button("Terminate slow").click();
await sees(row("slow"), "terminated");
await button("Shut down team-2").click();
await sees(page.getByRole("heading", { level: 1 }), "shut down");

await cue("second plan");
await page.getByRole("navigation").getByRole("link", { name: "team-4" }).click();
await page.getByRole("button", { name: /^Task egg, blocked, after hen/ }).waitFor();
await button("Refuse the plan of run-2").click();
await sees(page.getByRole("status"), "Refused");

await cue("check");
await page.getByRole("navigation").getByRole("link", { name: "team-5" }).click();
await sees(region("Run"), /^Check$/);
await read(button("Answer of run-3"), `printed ${markup}`);
await sees(reader, /Check failed/);
await shoot("check");
await page.keyboard.press("Escape");

await button("Log out").click();
await sees(page.locator("main"), "not logged in");
await finish();
