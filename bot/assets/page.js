// The server renders everything. This keeps it current, and sends what people do to the API.

// Most work takes milliseconds, so after a load or an action it looks soon, and then less and less often.
const LOOK_FIRST = 20;
const LOOK_EVERY = 1000;
const HEADERS = { "x-coroner-page": "1" };

/** @type {Map<string, string>} What the server last sent for each live part. */
const sent = new Map();
let version = "";
/** @type {string | null} The event that a replay stands at. */
let replaying = null;
let asked = 0;
let nextLook = 0;

/** @param {string} id */
function byId(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/** @param {string} text */
function notify(text) {
  byId("notice").textContent = text;
  setTimeout(() => byId("notice").textContent === text && byId("notice").replaceChildren(), 6000);
}

/**
 * Keeps the focus and the open details of the part that it replaces.
 * @param {Element} fresh
 */
function swap(fresh) {
  const stale = document.getElementById(fresh.id);
  if (!stale || sent.get(fresh.id) === fresh.outerHTML) return;
  sent.set(fresh.id, fresh.outerHTML);
  const focusable = () => [...byId(fresh.id).querySelectorAll("a, button, summary")];
  const focused = focusable().findIndex((element) => element === document.activeElement);
  const open = [...stale.querySelectorAll("details")].map((details) => details.open);
  fresh.querySelectorAll("details").forEach((details, place) => (details.open = open[place] ?? details.open));
  stale.replaceWith(fresh);
  /** @type {HTMLElement | undefined} */ (focusable()[focused])?.focus({ preventScroll: true });
}

async function refresh() {
  const [url, turn] = [new URL(location.href), ++asked];
  if (replaying) url.searchParams.set("upto", replaying);
  const response = await fetch(url, { headers: { ...HEADERS, "if-none-match": version }, cache: "no-store" });
  if (response.status === 401) return location.reload();
  const text = await response.text();
  if (response.status !== 200 || turn !== asked) return;
  version = response.headers.get("etag") ?? "";
  const page = new DOMParser().parseFromString(text, "text/html");
  page.querySelectorAll("[data-live]").forEach(swap);
  document.title = page.title;
  const slider = /** @type {HTMLInputElement | null} */ (document.getElementById("replay"));
  if (slider) {
    slider.max = byId("agents").dataset.events ?? "1";
    slider.value = replaying ?? slider.max;
  }
}

/** @param {number} pause */
function stayCurrent(pause) {
  clearTimeout(nextLook);
  const look = setTimeout(async () => {
    if (!document.hidden) await refresh().catch(() => notify("Coroner does not answer, so this may be out of date."));
    const isBusy = document.querySelector(".queued, .running") !== null;
    if (nextLook === look) stayCurrent(isBusy ? Math.min(LOOK_EVERY, pause * 1.25) : LOOK_EVERY);
  }, pause);
  nextLook = look;
}

/**
 * @param {HTMLElement} source Its `data-post` is the path, `data-body` fixed fields, and `data-then` where to go afterwards.
 * @param {Record<string, unknown>} fields
 */
async function send(source, fields) {
  const { post = "", body = "{}", then, method = "POST" } = source.dataset;
  const { key, ...rest } = fields;
  const headers = key === undefined ? HEADERS : { ...HEADERS, authorization: `Bearer ${String(key).trim()}` };
  const response = await fetch(post, { method, headers, body: JSON.stringify({ ...JSON.parse(body), ...rest }) });
  const answer = await response.json().catch(() => ({}));
  if (response.ok && then) location.assign(then === "run" ? `/runs/${answer.id}` : location.pathname + location.search);
  if (response.ok && !then) await refresh().finally(() => stayCurrent(LOOK_FIRST));
  if (response.ok) return true;
  const message = answer.error?.message ?? `Coroner answered ${response.status}.`;
  if (!source.closest("dialog")) notify(message);
  byId("problem").textContent = message;
  // Having seen the other editor's text, saving again is a choice.
  if (answer.error?.theirs !== undefined) {
    byId("theirs").textContent = answer.error.theirs;
    byId("theirs").hidden = false;
    source.dataset.body = JSON.stringify({ ...JSON.parse(body), version: answer.error.version });
  }
  return false;
}

/** @param {HTMLElement} button Its `data-prompt` is the question, `data-field` the answer's name, and `data-text` its start. */
function prompt(button) {
  const form = /** @type {HTMLFormElement} */ (byId("prompt").querySelector("form"));
  const field = /** @type {HTMLTextAreaElement} */ (form.querySelector("textarea"));
  delete form.dataset.then;
  Object.assign(form.dataset, { body: "{}", ...button.dataset });
  [field.name, field.value] = [button.dataset.field ?? "text", button.dataset.text ?? ""];
  byId("question").textContent = button.dataset.prompt ?? "";
  byId("problem").textContent = "";
  byId("theirs").hidden = true;
  /** @type {HTMLDialogElement} */ (byId("prompt")).showModal();
}

/** @param {string} path */
async function copy(path) {
  await navigator.clipboard.writeText(await (await fetch(path)).text());
  notify("Copied as Markdown.");
}

document.addEventListener("click", async (event) => {
  const target = /** @type {HTMLElement | null} */ (/** @type {Element} */ (event.target).closest("a.cite, button[type=button]"));
  const cited = target?.matches("a.cite") && document.getElementById(target.getAttribute("href")?.split("#")[1] ?? "");
  if (cited && target?.getAttribute("href")?.startsWith("#")) {
    event.preventDefault();
    byId("shown").replaceChildren(...[...cited.children].map((child) => child.cloneNode(true)));
    /** @type {HTMLDialogElement} */ (byId("viewer")).showModal();
  } else if (target?.dataset.prompt) {
    prompt(target);
  } else if (target?.dataset.copy) {
    await copy(target.dataset.copy).catch(() => notify("This browser would not copy it. Download it instead."));
  } else if (target instanceof HTMLButtonElement && target.dataset.post) {
    target.disabled = true;
    await send(target, {}).catch(() => notify("Coroner does not answer."));
    target.disabled = false;
  } else if (target instanceof HTMLButtonElement) {
    target.closest("dialog")?.close();
  }
});

document.addEventListener("submit", async (event) => {
  const form = /** @type {HTMLFormElement} */ (event.target);
  event.preventDefault();
  const fields = [...new FormData(form)].filter(([, value]) => value !== "" || form.closest("dialog"));
  if (form.dataset.post && (await send(form, Object.fromEntries(fields)).catch(() => notify("Coroner does not answer.")))) {
    form.reset();
    form.closest("dialog")?.close();
  }
});

document.addEventListener("input", async (event) => {
  const field = /** @type {HTMLInputElement} */ (event.target);
  if (field.id === "replay") {
    replaying = field.value === field.max ? null : field.value;
  } else if (field.form?.id === "filters") {
    const chosen = [...new FormData(field.form)].filter(([, value]) => value !== "");
    history.replaceState(null, "", `/?${new URLSearchParams(chosen.map(([name, value]) => [name, String(value)]))}`);
  } else {
    return;
  }
  await refresh();
});

document.addEventListener("keydown", (event) => {
  if (/** @type {Element} */ (event.target).matches("input, textarea, select") || event.ctrlKey || event.metaKey) return;
  const rows = /** @type {HTMLElement[]} */ ([...document.querySelectorAll("a.row")]);
  const step = { j: 1, k: -1 }[event.key];
  if (step) rows[Math.max(0, rows.findIndex((row) => row === document.activeElement) + step)]?.focus();
  if (event.key === "/" && document.getElementById("search")) {
    event.preventDefault();
    byId("search").focus();
  }
});

document.querySelectorAll("[data-live]").forEach((part) => sent.set(part.id, part.outerHTML));
if (sent.size > 0) stayCurrent(LOOK_FIRST);
