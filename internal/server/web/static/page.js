// @ts-check
// Sets up each kind of page, and keeps it up to date.

import { takeComments } from "./comments.js";
import { keepDrafts, rescuing } from "./drafts.js";
import { extras, postForms } from "./forms.js";
import { load, morph, paced, showClocks, update } from "./parts.js";

/** @param {string} id */
const byID = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/**
 * Calls look every two seconds while the page is in view, and when it comes into view.
 * Out of view it does so less often, for the sake of the tab's title.
 * @param {() => void} look
 */
function poll(look) {
  let ticks = 0;
  setInterval(() => (!document.hidden || ++ticks % 5 === 0) && look(), 2000);
  document.addEventListener("visibilitychange", () => document.hidden || look());
}

/**
 * Returns a function that loads an address, and updates some elements from it.
 * @param {number} pause in milliseconds
 * @param {string} url
 * @param {string[]} ids
 */
function refresher(pause, url, ...ids) {
  return paced(pause, async () => {
    const part = await load(url);
    for (const id of ids) if (part) update(part, id);
  });
}

let afterLoading = () => {};

/** Loads each diff as it comes near the screen. That of a file which is closed never does. */
const nearing = new IntersectionObserver(
  async (entries) => {
    for (const { target, isIntersecting } of entries) {
      if (!isIntersecting || target.closest("details:not([open])")) continue;
      nearing.unobserve(target);
      const part = await load(target.getAttribute("data-lazy") ?? "");
      if (!part) continue;
      target.replaceChildren(part);
      target.setAttribute("data-loaded", "");
      afterLoading();
    }
  },
  { rootMargin: "1500px" },
);

function watchDiffs() {
  for (const diff of document.querySelectorAll("[data-lazy]:not([data-loaded])")) {
    nearing.unobserve(diff);
    nearing.observe(diff);
  }
}

/** @param {string} run */
function watchRun(run) {
  const turns = byID("turns");
  const undone = new URLSearchParams(location.search).get("undone") ?? "";
  const overview = refresher(1000, `/runs/${run}/overview`, "overview");
  const family = refresher(1000, `/runs/${run}/family`, "family", "attempts");
  /** @type {EventSource | undefined} */
  let events;
  let shown = "";

  const news = paced(150, async () => {
    const after = document.getElementById("past") ? Number.MAX_SAFE_INTEGER : (turns.lastElementChild?.getAttribute("data-after") ?? 0);
    const part = await load(`/runs/${run}/news?after=${after}&seen=${byID("controls").dataset.seq}&undone=${undone}`);
    if (!part) return;
    if (part.getElementById("stale")) return location.reload();
    const following = scrollY > 0 && turns.getBoundingClientRect().bottom <= innerHeight;
    for (const fresh of [...(part.getElementById("turns")?.children ?? [])]) {
      const turn = document.getElementById(fresh.id);
      if (turn) morph(turn, fresh);
      else turns.append(fresh);
    }
    rescuing(() => ["controls", "head", "inbox"].forEach((id) => update(part, id)));
    watchDiffs();
    if (following && !document.activeElement?.closest(".ask")) turns.parentElement?.scrollIntoView({ block: "end" });
    listen();
  });

  // A browser has few connections for a host, so only a page in view keeps one.
  function listen() {
    const { seq, status } = byID("controls").dataset;
    const state = `${status} ${turns.querySelectorAll("[data-turn], .note").length}`;
    if (state !== shown) [overview, family].forEach((refresh) => refresh());
    shown = state;
    if (document.hidden || !["pending", "running", "waiting"].includes(status ?? "")) return events?.close();
    if (events && events.readyState !== EventSource.CLOSED) return;
    events = new EventSource(`/v1/runs/${run}/events?after=${seq}`);
    events.onerror = news;
    events.onmessage = news;
  }

  document.addEventListener("click", async (event) => {
    const link = event.target;
    if (!(link instanceof HTMLAnchorElement) || link.id !== "earlier") return;
    event.preventDefault();
    const part = await load(`${link.pathname}/earlier${link.search}&for=${run}`);
    if (!part) return;
    turns.prepend(...[...(part.getElementById("turns")?.children ?? [])].filter((turn) => !document.getElementById(turn.id)));
    if (part.getElementById("earlier")) update(part, "earlier");
    else link.remove();
    watchDiffs();
  });

  listen();
  document.addEventListener("visibilitychange", listen);
  poll(news); // a run that has ended may go on, and its reason changes with no event
  poll(family); // whose news is in other logs
  return news;
}

/** @param {string} run */
function watchReview(run) {
  const controls = refresher(0, `/runs/${run}/news?after=${Number.MAX_SAFE_INTEGER}`, "controls", "results");
  if (document.getElementById("commented")) afterLoading = takeComments(run);
  addEventListener("hashchange", () => document.querySelector(".file:target")?.setAttribute("open", ""));
  poll(controls);
  return controls;
}

function watchList() {
  const runs = refresher(0, location.href, "runs");
  const schedules = refresher(5000, "/schedules", "schedules");
  poll(runs);
  poll(schedules);
  schedules();
  return refresher(0, "/schedules", "schedules");
}

// One field takes each kind of source, and the API has a key for each.
extras.set("start", (fields) => {
  const source = String(fields.source ?? "").trim();
  delete fields.source;
  if (source) fields[source.startsWith("/") ? "dir" : /\/issues\/\d+/.test(source) ? "issue" : "repo"] = source;
});

const { run } = byID("main").dataset;
showClocks(document);
keepDrafts();
if (run) postForms(document.getElementById("turns") ? watchRun(run) : watchReview(run));
else postForms(document.getElementById("runs") ? watchList() : () => {});
watchDiffs();
document.addEventListener("toggle", watchDiffs, { capture: true });
