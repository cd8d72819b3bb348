// @ts-check
// Comments on the lines of a diff, which go to the agent as one message. They last as long as the tab does.

import { extras } from "./forms.js";

/** @typedef {{path: string, line: number, code: string, text: string}} Comment Its code starts with the sign of the line. */

/**
 * @param {string} run
 * @returns {() => void} what to call when more lines have loaded
 */
export function takeComments(run) {
  const key = `comments ${run}`;
  const diffs = /** @type {HTMLElement} */ (document.getElementById("commented"));
  const form = /** @type {HTMLFormElement} */ (document.getElementById("send-review"));
  const elsewhere = /** @type {HTMLElement} */ (document.getElementById("elsewhere"));
  /** Each comment has its box. */
  const boxes = /** @type {Map<Comment, HTMLElement>} */ (new Map());
  const written = () => [...boxes.keys()].filter(({ text }) => text.trim());

  function save() {
    const count = written().length;
    sessionStorage.setItem(key, JSON.stringify(written()));
    /** @type {HTMLOutputElement} */ (form.querySelector("output")).value = count ? `${count} ${count === 1 ? "comment" : "comments"}` : "";
  }

  /** @param {Comment} comment */
  function remove(comment) {
    boxes.get(comment)?.remove();
    boxes.delete(comment);
    save();
  }

  /** @param {Comment} comment */
  function add(comment) {
    const box = Object.assign(document.createElement("div"), { className: "comment" });
    const label = Object.assign(document.createElement("label"), { className: "quiet", textContent: `On ${placeOf(comment)}` });
    const field = Object.assign(document.createElement("textarea"), { rows: 2, value: comment.text });
    const button = Object.assign(document.createElement("button"), { type: "button", className: "small", textContent: "Remove" });
    field.addEventListener("input", () => {
      comment.text = field.value;
      save();
    });
    button.addEventListener("click", () => remove(comment));
    label.append(field);
    box.append(label, button);
    boxes.set(comment, box);
    return field;
  }

  /** Puts each box below its line, or else in the form. */
  function place() {
    for (const [comment, box] of boxes) {
      const gutters = diffs.querySelectorAll(`[data-path="${CSS.escape(comment.path)}"] [data-at="${comment.line}"]`);
      const line = [...gutters].find((gutter) => gutter.nextElementSibling?.textContent === comment.code)?.parentElement;
      if (line && box.parentElement !== line.parentElement) line.after(box);
      else if (!box.isConnected) elsewhere.append(box);
    }
  }

  /** @param {HTMLElement} gutter */
  function commentOn(gutter) {
    const path = /** @type {HTMLElement} */ (gutter.closest("[data-path]")).dataset.path ?? "";
    const field = add({ path, line: Number(gutter.dataset.at), code: gutter.nextElementSibling?.textContent ?? "", text: "" });
    place();
    field.focus();
  }

  /** @param {HTMLElement | undefined} gutter */
  function select(gutter) {
    if (!gutter) return;
    Object.assign(gutter, { tabIndex: -1, role: "button", ariaLabel: `Comment on line ${gutter.dataset.at}; the arrow keys choose another` });
    gutter.focus();
  }

  /** @param {HTMLElement} inFile */
  const guttersOf = (inFile) => /** @type {HTMLElement[]} */ ([...(inFile.closest("[data-path]")?.querySelectorAll("[data-at]") ?? [])]);

  diffs.addEventListener("click", ({ target }) => {
    if (!(target instanceof HTMLElement)) return;
    if (target.dataset.at) commentOn(target);
    else if (target.hasAttribute("data-comments")) select(guttersOf(target).find((gutter) => gutter.matches(":is(.add, .del) > *")));
  });

  diffs.addEventListener("keydown", (event) => {
    const gutter = event.target;
    if (!(gutter instanceof HTMLElement) || !gutter.dataset.at) return;
    const all = guttersOf(gutter);
    if (event.key === "Enter" || event.key === " ") commentOn(gutter);
    else if (event.key === "ArrowDown" || event.key === "ArrowUp") select(all[all.indexOf(gutter) + (event.key === "ArrowDown" ? 1 : -1)]);
    else return;
    event.preventDefault();
  });

  extras.set(form.id, (fields) => {
    const sent = written().map((comment) => ({ comment, text: comment.text }));
    const parts = sent.map(({ comment }) => `On ${placeOf(comment)}:\n> ${comment.code.slice(1).trim()}\n\n${comment.text.trim()}`);
    fields.text = [fields.text, ...parts].filter(Boolean).join("\n\n");
    return () => sent.forEach(({ comment, text }) => comment.text === text && remove(comment));
  });

  for (const comment of /** @type {Comment[]} */ (JSON.parse(sessionStorage.getItem(key) ?? "[]"))) add(comment);
  place();
  save();
  return place;
}

/** @param {Comment} comment */
function placeOf({ path, line, code }) {
  return `${path}, ${code.startsWith("-") ? "removed " : ""}line ${line}`;
}
