// @ts-check
// Says what came of taking a run's result.

/**
 * @typedef {{path: string, reason: string}} Conflict
 * @typedef {object} Applied
 * @property {string} [dir]
 * @property {string} [branch]
 * @property {{path: string, kind: string}[] | {files: number}} [changes]
 * @property {string[]} [merged]
 * @property {Conflict[]} [conflicts]
 * @property {Conflict[]} [held_back]
 * @property {string[]} [ignored]
 * @property {string[]} [unstored]
 * @property {string[]} [nested]
 * @property {string[]} [sparse]
 * @property {string[]} [reverted]
 * @property {string[]} [submodules]
 * @property {string[]} [other_refs]
 * @property {string[]} [notes]
 * @typedef {object} Problem
 * @property {string} [detail]
 * @property {{location?: string, message: string}[]} [errors]
 * @property {Applied} [result]
 * @typedef {Applied & Problem & {id?: string, pull_request?: {url: string}}} Answer
 */

/**
 * @param {string} order the id of the button
 * @param {Answer} answer
 */
export function report(order, answer) {
  const list = /** @type {HTMLElement} */ (document.getElementById("report"));
  /** @type {(tone: string, words: string) => void} */
  const say = (className, textContent) => list.append(Object.assign(document.createElement("li"), { className, textContent }));
  const result = answer.result ?? answer;
  const changes = Array.isArray(result.changes) ? result.changes : [];
  const files = `${changes.length} ${changes.length === 1 ? "file" : "files"}`;

  list.replaceChildren();
  if (answer.result) say("bad", `There are conflicts, and ${files} changed. Take your edits out and try again, or commit to a branch.`);
  else if (answer.detail) say("bad", answer.detail);
  else if (order === "publish") say("good", `The pull request is ${answer.pull_request?.url}`);
  else if (order === "sync") say("good", answer.notes ? "Nothing to bring in." : "The run merges the new commits.");
  else if (order === "branch") say("good", `The branch ${result.branch} has the run's work, in ${files}.`);
  else say("good", `${order === "undo" ? "Put back" : "Changed"} ${files} in ${result.dir}.`);

  for (const { path, reason } of result.conflicts ?? []) say("bad", `Conflict in ${path}: ${reason}`);
  for (const { path, reason } of result.held_back ?? []) say("wait", `Held back ${path}: ${reason}`);
  for (const note of result.notes ?? []) say("wait", note);
  const leftOut = {
    "git ignores them": result.ignored,
    "they are in .belayignore": result.unstored,
    "they are uncommitted in submodules": result.nested,
    "only a sparse checkout removed them": result.sparse,
    "you have undone a part of an earlier apply in them": result.reverted,
    "they are submodules": result.submodules,
    "they are other branches, tags or the stash": result.other_refs,
  };
  for (const [why, paths] of Object.entries(leftOut)) {
    if (paths) say("wait", `Left out, as ${why}: ${paths.join(", ")}`);
  }
  for (const { path, kind } of changes) say("quiet", `${result.merged?.includes(path) ? "merged" : kind} ${path}`);
}
