// @ts-check
// Posts the page's forms to the API. A form or its button names the route in data-post.

import { consume } from "./drafts.js";
import { report } from "./report.js";

/** @typedef {Record<string, string | number | boolean | Record<string, string | number>>} Fields */
/** @typedef {HTMLInputElement | HTMLTextAreaElement | HTMLSelectElement} Field */
/** @typedef {import("./report.js").Answer} Answer */

/**
 * What a form adds to its fields. It may return what to do once they have been taken.
 * @type {Map<string, (fields: Fields) => (() => void) | void>}
 */
export const extras = new Map();

/** @param {() => void} done is called once the server has taken an order */
export function postForms(done) {
  /** A request keeps its key until it succeeds, so that a run or a message is never made twice. */
  const keys = /** @type {Map<string, string>} */ (new Map());
  const busy = /** @type {WeakSet<HTMLFormElement>} */ (new WeakSet());

  ignoreDoubleClicks();

  document.addEventListener("submit", async (event) => {
    const form = /** @type {HTMLFormElement} */ (event.target);
    const button = /** @type {HTMLButtonElement | null} */ (event.submitter);
    const route = button?.dataset.post ?? form.dataset.post;
    if (!route || button?.formMethod === "dialog") return;
    event.preventDefault();
    if (busy.has(form)) return;

    const sent = [...form.querySelectorAll("textarea")].map((field) => ({ field, text: field.value }));
    const fields = fieldsOf(form, button);
    const taken = extras.get(form.id)?.(fields);
    const body = JSON.stringify(fields);
    const key = keys.get(route + body) ?? crypto.getRandomValues(new Uint32Array(4)).join("-");
    keys.set(route + body, key);
    busy.add(form);
    form.ariaBusy = "true";
    document.querySelector(".error")?.remove();
    for (const { field, text } of sent) field.dataset.sending = text;

    const { ok, answer } = await post(route, key, body);
    if (ok) {
      keys.delete(route + body);
      taken?.();
      for (const { field, text } of sent) consume(field, text);
    }
    for (const { field } of sent) delete field.dataset.sending;
    busy.delete(form);
    form.ariaBusy = null;
    if (form.dataset.then === "report") report(button?.id ?? "", answer);
    else if (!ok) complain(form, answer);
    else if (form.dataset.then === "open") return location.assign(`/runs/${answer.id}`);
    else if (form.dataset.then === "close") form.closest("dialog")?.close();
    else for (const box of form.querySelectorAll("input")) box.checked = false;
    done();
  });

  document.addEventListener("keydown", ({ target, key, ctrlKey, metaKey }) => {
    if (!(target instanceof HTMLTextAreaElement) || key !== "Enter" || !(ctrlKey || metaKey)) return;
    const button = target.form?.querySelector("[data-default]") ?? target.form?.querySelector(".primary");
    if (button instanceof HTMLButtonElement) target.form?.requestSubmit(button);
  });

  document.addEventListener("change", ({ target }) => {
    if (target instanceof HTMLElement && target.matches("[data-eager] :is(select, [type=checkbox])")) target.closest("form")?.requestSubmit();
  });

  document.addEventListener("click", ({ target }) => {
    if (target instanceof HTMLElement && target.dataset.opens) openDialog(target.dataset.opens, target.dataset.turn ?? "");
  });
}

/**
 * @param {string} route
 * @param {string} key
 * @param {string} body
 * @returns {Promise<{ok: boolean, answer: Answer}>}
 */
async function post(route, key, body) {
  try {
    const response = await fetch(route, { method: "POST", headers: { "Idempotency-Key": key }, body });
    if (response.status === 401) return { ok: false, answer: { detail: "You are signed out. Load the page again to sign in; what you have typed is kept." } };
    return { ok: response.ok, answer: await response.json() };
  } catch {
    return { ok: false, answer: { detail: "The server does not answer. What you have typed is kept, so try again when it is back." } };
  }
}

/**
 * @param {string} id
 * @param {string} turn
 */
function openDialog(id, turn) {
  const dialog = /** @type {HTMLDialogElement} */ (document.getElementById(id));
  for (const field of /** @type {NodeListOf<HTMLInputElement>} */ (dialog.querySelectorAll("[name=turn], output"))) field.value = turn;
  dialog.querySelector("#report")?.replaceChildren();
  dialog.showModal();
}

/**
 * Drops the further clicks of a double click on an order. By then the order has
 * been carried out, and another button has slid under the pointer.
 */
function ignoreDoubleClicks() {
  const within = { milliseconds: 700, pixels: 12 };
  let last = { timeStamp: -Infinity, clientX: 0, clientY: 0 };
  document.addEventListener(
    "click",
    (click) => {
      const near = Math.hypot(click.clientX - last.clientX, click.clientY - last.clientY) <= within.pixels;
      if (click.detail === 0) return; // it came from the keyboard
      if (near && click.timeStamp - last.timeStamp <= within.milliseconds) {
        click.preventDefault();
        click.stopPropagation();
        last = click;
      } else if (click.target instanceof Element && click.target.closest("form button")) {
        last = click;
      }
    },
    { capture: true },
  );
}

/**
 * Returns the fields that are filled in, but for those that are for another button.
 * @param {HTMLFormElement} form
 * @param {HTMLButtonElement | null} button
 */
function fieldsOf(form, button) {
  const fields = /** @type {Fields} */ ({});
  for (const field of /** @type {NodeListOf<Field>} */ (form.querySelectorAll("input[name], textarea[name], select[name]"))) {
    if (field.value === "" || (field.dataset.for && field.dataset.for !== button?.id)) continue;
    const [name, inner] = field.name.split(".");
    const value = field.type === "number" ? Number(field.value) : field.value;
    if (field instanceof HTMLInputElement && field.type === "checkbox") fields[name] = field.checked;
    else fields[name] = inner ? Object.assign({}, fields[name], { [inner]: value }) : value;
  }
  if (button?.dataset.text) fields[button.dataset.text] = [button.value, form.querySelector("textarea")?.value].filter(Boolean).join("\n\n");
  return fields;
}

/**
 * Shows an error where no update of the page takes it away.
 * @param {HTMLFormElement} form
 * @param {Answer} answer
 */
function complain(form, answer) {
  const details = (answer.errors ?? []).map(({ location, message }) => `${location?.replace("body.", "")}: ${message}`);
  const where = form.querySelector("[name^=limits]") ? "raise that limit here" : "raise that limit with “Go on” or “Resume” at the top";
  const words = (details.join("; ") || (answer.detail ?? "")).replace(/pass a higher --[\w-]+/, where);
  const error = Object.assign(document.createElement("p"), { className: "error", role: "alert", textContent: words });
  error.addEventListener("click", () => error.remove());
  (form.closest("dialog") ?? document.body).append(error);
}
