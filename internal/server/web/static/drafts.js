// @ts-check
// Keeps what has been typed, through a reload and through the end of the card that it was typed in.

/** @param {HTMLTextAreaElement} field */
const keyOf = (field) => `draft ${document.querySelector("main")?.dataset.run ?? ""} ${field.id}`;

/** @param {HTMLTextAreaElement} field */
function save(field) {
  if (field.value) sessionStorage.setItem(keyOf(field), field.value);
  else sessionStorage.removeItem(keyOf(field));
}

export function keepDrafts() {
  for (const field of document.querySelectorAll("textarea")) field.value ||= sessionStorage.getItem(keyOf(field)) ?? "";
  document.addEventListener("input", ({ target }) => {
    if (target instanceof HTMLTextAreaElement && target.id) save(target);
  });
}

/**
 * Takes out of a field the text that has been sent, and leaves what was typed meanwhile.
 * @param {HTMLTextAreaElement} field
 * @param {string} sent
 */
export function consume(field, sent) {
  if (field.value.includes(sent)) field.value = field.value.replace(sent, "").trimStart();
  save(field);
}

/**
 * Makes a change to the page. The text of any field that it takes away goes to the message box.
 * @param {() => void} change
 */
export function rescuing(change) {
  const fields = [...document.querySelectorAll("textarea")];
  change();
  const box = document.getElementById("text");
  for (const field of fields) {
    if (field.isConnected || !(box instanceof HTMLTextAreaElement)) continue;
    consume(field, field.dataset.sending ?? "");
    box.value = [box.value, field.value].filter(Boolean).join("\n\n");
    consume(field, field.value);
    save(box);
  }
}
