// The dashboard shows what is so, and acts only on what was aimed at. For TestTheDashboardInABrowserActsOnWhatItShows.

import assert from "node:assert/strict";
import {
	button, cue, finish, inView, link, lookEverywhere, page, read, reader, region, row, sees, shoot,
} from "./browser.js";

/** @type {string[]} */
const actions = [];
page.on("request", (request) => actions.push(...(request.url().match(/(?<=api\/)(decide|signal|stop|release)$/) ?? []).slice(0, 1)));

/**
 * Has the page itself click a button as soon as another has gone, since a click from outside might come too late to test anything.
 * @param {string} gone the name of the one that goes
 * @param {string} name
 * @param {number} detail 1 for a click, and 0 for a key press
 */
const pressWhenGone = (gone, name, detail) => page.evaluate(({ gone, name, detail }) => {
	const find = (/** @type {string} */ label) => document.querySelector(`button[aria-label="${label}"]`);
	const observer = new MutationObserver(() => {
		if (find(gone)) return;
		observer.disconnect();
		/** @type {Element} */ (find(name)).dispatchEvent(new MouseEvent("click", { detail }));
	});
	observer.observe(document.body, { childList: true, subtree: true });
}, { gone, name, detail });

await page.goto(link);
const goTo = (/** @type {string} */ team) => page.getByRole("navigation").getByRole("link", { name: team }).click();
await sees(page.getByRole("navigation"), "team-1");

// The second plan slides to where the first was, and takes no click there.
await cue("two plans");
await button("Approve the plan of run-2").click({ trial: true });
await pressWhenGone("Approve the plan of run-1", "Approve the plan of run-2", 1);
await button("Approve the plan of run-1").dblclick();
await button("Approve the plan of run-1").waitFor({ state: "detached" });
await cue("one approved");
await goTo("team-1");

// Nor does a button that a dialog has just uncovered, or one that has just taken another's place.
await read(button("Transcript of w"), "still at work");
await button("Pause w").and(page.locator(":not([aria-disabled])")).waitFor();
await reader.evaluate((dialog) => new Promise((resolve) => {
	dialog.addEventListener("close", () => {
		resolve(document.querySelector('[aria-label="Terminate w"]')?.dispatchEvent(new MouseEvent("click", { detail: 1 })));
	}, { once: true });
	/** @type {HTMLDialogElement} */ (dialog).close();
}));
await pressWhenGone("Pause w", "Resume w", 0);
await button("Pause w").click();
await sees(row("w"), "pausing");
await shoot("pausing");
await cue("pausing");
await sees(row("w"), "paused");
assert.deepEqual(actions, ["decide", "signal"]);

// A task that is open follows its work.
await button("Resume w").click();
await read(button("Open task y"), "There is none");
await cue("task open");
await sees(reader, "the output of y");

await read(button("Answer of run-1"), "the first answer");
await button("Release").click();
await sees(page.getByRole("status"), "Released");
await read(button("Answer of run-1"), "released");
assert.equal(await button("Release").count(), 0);
await cue("released");

// A row of the timeline opens its own attempt, whoever has had the name since.
const lane = (/** @type {string} */ name) => region("Timeline").getByRole("button", { name });
await read(lane("Attempt 1 of lead, run-3"), "the second answer");
await read(lane("Attempt 1 of lead, run-1"), "the first answer");
await button("Result").click();
await sees(reader, "Result of lead");
await sees(reader, "the first answer");
await read(lane("Attempt 1 of w, run-1, removed"), "x is done");
await read(lane("Attempt 1 of w, failed"), "hunter2");
await sees(reader, "failed: budget");
await shoot("ending");

// Each of a teammate's patches is offered, and every file of a long one.
await read(button("Changes of dev"), "+the line of small");
await sees(reader, 'has 2 separate patches. These are the changes of task "small"');
await reader.getByRole("button", { name: 'task "big"' }).click();
await sees(reader, "+the line of z");
await shoot("patches");
await reader.locator(".file").getByRole("button", { name: "a.txt" }).click();
await sees(reader, "1,000 of 21,002 lines");
await button("Show more lines").click();
await button("Show more lines").click();
await sees(reader, "+the last line of a");

// An earlier run can be opened, and so can the work of a teammate that was removed.
await page.keyboard.press("Escape");
await page.getByRole("navigation", { name: "Runs" }).getByRole("link", { name: "run-1" }).click();
await read(button("Open task x"), "x is done");
await page.keyboard.press("Escape");
await cue("remove dev");
await button("Removed teammates (2)").click();
await read(button("Changes of dev, removed"), "+the line of small");
await page.keyboard.press("Escape");

// Of a thousand tasks, the one at work is in view. Neither the page nor its requests grow with the rest.
await cue("a thousand tasks");
await goTo("team-3");
await sees(region("Run"), "25 of 1000 done");
await inView(page.getByRole("button", { name: /^Task t25, running/ }).locator("rect"));
await sees(region("Run").getByRole("row").nth(1), "t25");
await sees(region("Timeline"), "20 of 26 attempts");
assert((await page.locator("main *").count()) < 1000);
assert.equal((await (await page.waitForResponse(/run-detail/)).json()).tasks.length, 1);
await lookEverywhere("thousand");
await page.getByRole("searchbox").fill("t987");
await button("Open task t987").waitFor();
await button("Show more attempts").click();
await lane("Attempt 1 of w,").locator("rect").first().waitFor({ state: "attached" });

await goTo("team-1");
await read(lane("Attempt 1 of w, failed"), "hunter2");

await cue("stop the daemon");
await sees(reader, "does not answer");
await page.keyboard.press("Escape");
await sees(page.locator("#app"), "does not answer");
await shoot("away");
await cue("continue the daemon");
await page.locator("#app").getByText("does not answer").waitFor({ state: "detached" });
await finish();
