// Building and updating the page. Strings only ever become text nodes and attribute values.

const svgTags = new Set(["svg", "g", "rect", "path", "text", "title"]);

// These would hide text, or reorder it. The joiners and the emoji selector are part of ordinary writing.
const controls = /[^\P{Cc}\n\t]|(?!\u200C|\u200D|\uFE0F)\p{Default_Ignorable_Code_Point}/gu;

/** @param {string} text */
export const printable = (text) => text.replaceAll("\r\n", "\n").replace(controls, "\uFFFD");

/**
 * Makes an element. A key says what it stands for: see morph.
 * @param {string} tag
 * @param {{onclick?: (event: MouseEvent) => unknown, oninput?: (event: Event) => unknown, key?: string}
 *   & Record<string, unknown>} attributes
 * @param {Child[]} children
 */
export function h(tag, { onclick, oninput, key, ...attributes }, ...children) {
	const element = svgTags.has(tag) ? document.createElementNS("http://www.w3.org/2000/svg", tag)
		: document.createElement(tag);
	for (const [name, value] of [...Object.entries(attributes), ["data-key", key]]) {
		if (value !== undefined && value !== false) element.setAttribute(String(name), String(value));
	}
	element.onclick = onclick ?? null;
	if (oninput) element.oninput = oninput;
	add(element, children);
	return element;
}

/**
 * @param {Element} parent
 * @param {Child} child
 */
function add(parent, child) {
	if (Array.isArray(child)) {
		for (const each of child) add(parent, each);
	} else if (child instanceof Node) {
		parent.append(child);
	} else if (child || child === 0) {
		parent.append(printable(String(child)));
	}
}

/**
 * Gives parent new children, and keeps the nodes that it can, with their focus, scroll and
 * selection. A node is never reused for another key, so no button changes its target.
 * @param {Element} parent
 * @param {Child[]} children
 */
export const render = (parent, ...children) => morph(parent, h("div", {}, children));

/** @param {Node} node */
const identity = (node) => `${node.nodeName} ${node instanceof Element ? node.getAttribute("data-key") : ""}`;

/**
 * @param {Element} shown
 * @param {Element} wanted
 */
function morph(shown, wanted) {
	const spare = Map.groupBy(shown.childNodes, identity);
	const next = [...wanted.childNodes].map((node) => update(spare.get(identity(node))?.shift(), node));
	for (const node of [...spare.values()].flat()) node.remove();
	let place = shown.firstChild;
	for (const node of next) {
		if (node === place) place = node.nextSibling;
		else shown.insertBefore(node, place);
	}
}

/**
 * @param {ChildNode | undefined} old
 * @param {ChildNode} node
 */
function update(old, node) {
	if (old instanceof Element && node instanceof Element) {
		for (const name of old.getAttributeNames()) { // a box is readonly while its message is on its way
			if (!node.hasAttribute(name) && name !== "readonly") old.removeAttribute(name);
		}
		for (const { name, value } of node.attributes) {
			if (old.getAttribute(name) !== value) old.setAttribute(name, value);
		}
		Object.assign(old, { onclick: /** @type {HTMLElement} */ (node).onclick });
		morph(old, node);
	} else if (old && old.nodeValue !== node.nodeValue) {
		old.nodeValue = node.nodeValue;
	}
	return old ?? node;
}
