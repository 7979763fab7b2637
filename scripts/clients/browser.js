// Headless Chromium at the dashboard, for the scripts that a Go test runs as:
//
//	node SCRIPT LINK FOLDER [ARGUMENT...]
//
// Screenshots go to FOLDER, unless it is "". The Go test sets the scene, and takes a turn at each cue.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { createInterface } from "node:readline";
import { chromium } from "playwright-core";

export const [link, folder, ...more] = process.argv.slice(2);
const cues = createInterface({ input: process.stdin });
const answers = cues[Symbol.asyncIterator]();

/** @param {string} name */
export async function cue(name) {
	console.log(name);
	assert(!(await answers.next()).done, "the test has ended");
}

export const browser = await chromium.launch({
	executablePath: execFileSync("sh", ["-c", "command -v chromium || command -v chromium-browser"], { encoding: "utf8" }).trim(),
	args: ["--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"],
});
export const [desktop, phone] = [{ width: 1280, height: 800 }, { width: 390, height: 720 }];
export const page = await browser.newPage({ viewport: desktop, colorScheme: "light" });
page.setDefaultTimeout(60_000);
/** @type {string[]} */
const faults = [];
page.on("pageerror", (error) => faults.push(error.message));
page.on("console", (line) => line.type() === "error" && !line.text().includes("401") && faults.push(line.text()));
page.on("request", (request) => new URL(request.url()).origin === new URL(link).origin || faults.push(request.url()));
page.on("dialog", (dialog) => (dialog.type() === "alert" ? faults.push("markup ran") : dialog.accept("not that one")));

export const shoot = (/** @type {string} */ name) => folder && page.screenshot({ path: `${folder}/${name}.png`, fullPage: true });
export const button = (/** @type {string} */ name) => page.getByRole("button", { name, exact: true });
export const region = (/** @type {string} */ name) => page.getByRole("region", { name, exact: true });
export const row = (/** @type {string} */ name) => region("Teammates").getByRole("row").filter({ has: page.getByRole("rowheader", { name }) });
export const sees = (/** @type {import("playwright-core").Locator} */ where, /** @type {string | RegExp} */ text) => where.getByText(text).first().waitFor();
export const reader = page.getByRole("dialog");

/**
 * Opens the reader, finds text in it, and leaves it open.
 * @param {import("playwright-core").Locator} opener
 * @param {string} text
 */
export async function read(opener, text) {
	await page.keyboard.press("Escape");
	await opener.press("Enter");
	await sees(reader, text);
	assert.equal(await page.locator("body :is(img, script, iframe):not(.banner *)").count(), 0);
}

/**
 * Waits until an element's top can be seen without scrolling.
 * @param {import("playwright-core").Locator} what
 */
export async function inView(what) {
	await page.waitForFunction((element) => {
		const { x, y } = element.getBoundingClientRect();
		return element.contains(document.elementFromPoint(x + 8, y + 8));
	}, /** @type {import("playwright-core").ElementHandle<Element>} */ (await what.elementHandle()));
}

/**
 * Checks that what is on show fits a desktop and a phone, and follows the system's theme on each.
 * @param {string} name for its screenshots
 */
export async function lookEverywhere(name) {
	const size = page.viewportSize() ?? desktop;
	for (const [device, viewport] of Object.entries({ desktop, phone })) {
		await page.setViewportSize(viewport);
		for (const colorScheme of /** @type {const} */ (["dark", "light"])) {
			await page.emulateMedia({ colorScheme });
			const seen = await page.evaluate(() => ({
				tooWide: [...document.querySelectorAll("html, dialog, .page, .scroll:not(.graph)")]
					.filter((box) => box.scrollWidth > box.clientWidth + 1).map((box) => box.className || box.tagName),
				dark: Number(getComputedStyle(document.documentElement).backgroundColor.match(/\d+/)) < 128,
			}));
			if (folder) {
				await page.screenshot({
					path: `${folder}/${name}-${device}-${colorScheme}.png`, fullPage: !(await reader.isVisible()),
				});
			}
			assert.deepEqual(seen, { tooWide: [], dark: colorScheme === "dark" }, `${name} on a ${device}`);
		}
	}
	await page.setViewportSize(size);
}

/** Fails if the page has met an error, or has asked another host for anything. */
export async function finish() {
	assert.deepEqual(faults, []);
	await browser.close();
	await cue("end");
	cues.close();
}
