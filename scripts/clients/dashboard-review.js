// An operator triages, steers and reviews, on a desktop and on a phone. For TestTheDashboardInABrowserForReview.

import assert from "node:assert/strict";
import {
	button, cue, desktop, finish, inView, link, lookEverywhere, more, page, phone, read, reader, region, row, sees,
} from "./browser.js";

const [markup] = more;
const item = (/** @type {string} */ name) => page.getByRole("article", { name, exact: true });
const teams = page.getByRole("navigation", { name: "Teams" });
const home = () => page.getByRole("link", { name: "Needs you" }).click();
const task = (/** @type {string} */ id) => region("Run").getByRole("row").filter({ has: button(`Open task ${id}`) });
const opener = (/** @type {string} */ id) => button(`Open task ${id}`).first();
const file = (/** @type {string} */ name) =>
	reader.locator(".file").filter({ has: page.locator("code", { hasText: name }) });

// The page opens on what needs the operator, in every team.
await page.goto(link);
await sees(region("guard asks"), "How many tries a minute should a client get?");
await sees(item("worker-27 in team-2"), "gave_up");
await sees(region("Failures"), "2 of 5 done, 1 failed");
await sees(region("Withheld results"), "Secret");
await region("Approve the plan of run-2?").waitFor();
await sees(page.getByRole("link", { name: "Needs you" }), /^5$/);
await sees(teams.getByRole("link", { name: "crowd" }), "failed");
await lookEverywhere("inbox");
await teams.getByRole("button", { name: "Need you 4" }).click();
assert.equal(await teams.getByRole("link", { name: "quiet" }).count(), 0);
await teams.getByRole("button", { name: "All 5" }).click();

// A failed teammate comes first, and a few keys reach it.
await teams.getByRole("link", { name: "crowd" }).press("Enter");
await sees(region("Teammates"), "10 of 30 teammates");
await sees(region("Teammates").getByRole("row").nth(1), "worker-27");
await sees(row("outsider"), "my-agent");
await lookEverywhere("crowd");
for (let tabs = 0; !(await row("worker-27").evaluate((tr) => tr.contains(document.activeElement))); tabs++) {
	assert(tabs < 3, "Tab does not reach the failed teammate");
	await page.keyboard.press("Tab");
}
await page.keyboard.press("Enter");
await sees(reader, "failed: gave_up");
await page.keyboard.press("Escape");

// On a phone: dismiss, approve, release, and go to a team.
await page.setViewportSize(phone);
await home();
await button("Dismiss failed worker-27 in team-2").click();
await item("worker-27 in team-2").waitFor({ state: "detached" });
const planned = await region("Approve the plan of run-2?").getByText("Hold the merge").boundingBox();
assert(planned && planned.width > 300, "the plan's text is squeezed");
await button("Approve the plan of run-2").click();
await read(region("Withheld results").getByRole("button", { name: "Result" }), "The key is KEY=1");
const title = await reader.getByRole("heading", { level: 2 }).boundingBox();
assert(title && title.height < 50, "the title is squeezed");
await lookEverywhere("withheld");
await button("Release").click();
await region("Withheld results").waitFor({ state: "detached" });
await button("Teams").click();
await lookEverywhere("teams");
await teams.getByRole("link", { name: "slow-merge" }).click();
await inView(page.getByRole("heading", { name: "slow-merge" }));
await sees(page.getByRole("group", { name: "Merge queue" }), "Being merged");
await page.setViewportSize(desktop);

// A run shows its check, tries, candidates, merges and cost.
await home();
await item("run-1").first().getByRole("link", { name: "run-1" }).click();
await sees(region("Run"), "Harden the login");
await sees(region("Run"), "sh check.sh");
await sees(task("hash"), "2 tries");
await sees(task("hash"), /cost 0\.\d+/);
await sees(task("limit"), "2 candidates");
await sees(region("Run").getByRole("row").nth(1), "gave_up");
await sees(page.getByRole("group", { name: "Merge queue" }), "2 tasks merged");
await lookEverywhere("run");
await read(opener("hash"), "the end of a long task");
assert.deepEqual(await reader.getByRole("list", { name: "Tries" }).getByRole("listitem").allTextContents(),
	["try 1: failed", "try 2: passed", "merged"]);

// An answer outlasts the redraws while it is typed, and reaches only the candidate that asked.
await page.keyboard.press("Escape");
await page.getByRole("textbox", { name: "Message to guard" }).fill("Five,");
for (let redraws = 0; redraws < 2; redraws++) await page.waitForResponse(/run-detail/);
await page.keyboard.type(" at most.");
await button("Answer guard").click();
await cue("answered");
await sees(region("guard asks"), `And ${markup}?`);
await read(opener("limit"), "candidate 2");
await button("Tell task limit").click();
await page.keyboard.type("Keep it short.");
await button("Send task limit").click();
await reader.waitFor({ state: "hidden" });
await cue("steered");
await read(opener("limit"), "passed over");
await lookEverywhere("task");

// A transcript ties answers to calls, marks refusals and folds what is long.
await read(opener("tidy"), "merged");
await button("Transcript of attempt 1").click();
await reader.getByRole("button", { name: "Refused 1" }).waitFor();
await sees(reader.locator(".call.refused"), "/etc/passwd");
await sees(reader.locator(".call.refused"), "Error: ");
await sees(reader, "exit 3");
assert.equal(await reader.getByText("line 400").count(), 0);
await reader.getByRole("button", { name: /exec_run.*seq 400/ }).click();
await lookEverywhere("transcript");
await reader.locator(".call").getByRole("button", { name: /^Show all/ }).click();
await sees(reader.locator(".call", { hasText: "seq 400" }), "line 400");
await reader.getByRole("button", { name: "Refused 1" }).click();
assert.equal(await reader.locator(".call").count(), 1);

// A change reads as on a code host. A task's has none of the work that it was built on.
await button("Back").click();
await reader.getByRole("button", { name: "Changes" }).click();
await sees(reader, "navrad apply run-1 --task=tidy");
assert.equal(await file("auth.go").count(), 0);
await page.keyboard.press("Escape");
await read(button("Changes of run-1"), "navrad apply run-1");
await sees(reader, "9 files changed");
await sees(file("notes.txt"), "notes.txt → docs/notes.txt");
await sees(file("logo.png"), "binary file");
await sees(file("dos.txt"), "LF → CRLF");
await sees(file("dos.txt"), "+one^M");
await sees(file("build.sh"), "plain file → executable");
await sees(file("gone.txt"), "deleted");
await sees(file("größe.txt"), `+${markup}`);
const edited = file("auth.go").locator(".line.added");
assert.deepEqual([await edited.getAttribute("data-new"), await edited.locator("mark").textContent()],
	["3", "verify(password)"]);
assert.equal(await file("table.csv").locator(".line").count(), 0);
await lookEverywhere("change");
await reader.getByRole("navigation", { name: "Files" }).getByRole("button", { name: "table.csv" }).click();
await inView(file("table.csv").getByText("+1", { exact: true }));
await page.keyboard.press("Escape");
await read(button("Changes of run-1"), "9 files changed");
const behind = await page.evaluate(() => scrollY);
await page.keyboard.press("PageDown");
await page.waitForFunction(() => (document.querySelector("dialog .page")?.scrollTop ?? 0) > 200);
assert.equal(await page.evaluate(() => scrollY), behind);
await page.keyboard.press("Escape");

// A retry runs what is left, and deals with the failure.
await cue("retry");
await home();
await button("Retry run-1").click();
await sees(region("Run"), "2 of 2 done");
await button("Changes of run-3").waitFor();
await page.goBack();
await page.getByRole("heading", { name: "Nothing needs you" }).waitFor();
await lookEverywhere("calm");
await teams.getByRole("link", { name: "team-1" }).click();
await sees(region("Run"), "It was carried on in run-3");
await finish();
