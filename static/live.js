// Keeps the refresh from disturbing the reader, and says so whenever the page is not being refreshed.

const AGE_UNITS = [["d", 86400], ["h", 3600], ["min", 60], ["s", 1]];
const byId = (id) => document.getElementById(id);
let renewedAt = Date.now();
let isOverdue = false; // a refresh was held back
let unsentFilters = null; // the form, if its last request failed
let hasTyped = false; // into a form that is yet to be sent

function say(id, text) {
  if (byId(id).textContent !== text) byId(id).textContent = text;
  byId(id).hidden = !text;
}

function pauseReason() {
  const selection = getSelection();
  if (byId("dialog").open) return "Refreshing is paused while this is open";
  if (!selection.isCollapsed && selection.containsNode(byId("live"), true)) {
    return "Refreshing is paused while text is selected";
  }
  return "";
}

function showPauseOrResume() {
  if (!byId("refresh")) return;
  const reason = pauseReason();
  say("paused", reason);
  if (isOverdue && !reason && !document.hidden) htmx.trigger(byId("refresh"), "resume");
}

// The age that the server gave goes on rising until the page is renewed.
function showAge() {
  const age = document.querySelector("[data-age-seconds]");
  if (!age || getSelection().containsNode(age, true)) return;
  const seconds = Math.max(0, Number(age.dataset.ageSeconds) + (Date.now() - renewedAt) / 1000);
  const [unit, size] = AGE_UNITS.find(([, size]) => seconds >= size) ?? AGE_UNITS.at(-1);
  age.textContent = `${Math.floor(seconds / size)} ${unit} ago`;
}

function failureWords(status) {
  if (status === 0) return "Queuesight does not answer, so this page is no longer being refreshed.";
  if (status === 404) return "This is gone, or no longer open to you. What you see is how it last was.";
  return "A request failed, so what you see may be old or incomplete.";
}

document.addEventListener("htmx:beforeRequest", (event) => {
  if (event.target.id !== "refresh") return;
  isOverdue = document.hidden || Boolean(pauseReason());
  if (isOverdue || unsentFilters) event.preventDefault();
  if (unsentFilters && !isOverdue) setTimeout(() => htmx.trigger(unsentFilters, "submit"));
});

document.addEventListener("htmx:afterSwap", ({ target }) => {
  if (target.id !== "live") return;
  renewedAt = Date.now();
  unsentFilters = null;
  say("offline", "");
  showAge();
  htmx.trigger(document.body, "renewed"); // for the parts that are loaded apart
});

// Once the session has ended, a refresh leads to the sign-in page. It must not take typed text with it.
document.addEventListener("input", ({ target }) => (hasTyped ||= target.form?.method === "post"));
document.addEventListener("htmx:beforeOnLoad", (event) => {
  if (event.detail.xhr.status !== 401 || !hasTyped) return;
  event.preventDefault();
  say("offline", "Your session has ended. To keep what you have typed, sign in again in another tab.");
});

// htmx leaves the old content in place when a request fails, so say that it is old.
for (const failure of ["htmx:sendError", "htmx:timeout", "htmx:responseError"]) {
  document.addEventListener(failure, ({ target, detail }) => {
    if (target.matches("form.filters")) unsentFilters = target;
    say("offline", failureWords(detail.xhr.status));
  });
}

// The dialog opens only once it has what was asked for.
document.addEventListener("htmx:afterSwap", ({ target }) => {
  if (target.id !== "dialog-body") return;
  byId("dialog").showModal();
  showPauseOrResume();
});

document.addEventListener("click", (event) => {
  const link = event.target.closest("a[data-dialog]");
  if (link && !event.ctrlKey && !event.metaKey) {
    event.preventDefault();
    htmx.ajax("GET", link.href, "#dialog-body").catch(() => {}); // a failure is reported above
  }
  if (event.target.id === "dialog") event.target.close();
});

// A printout has every row. The request is synchronous, since printing waits for nothing else.
window.addEventListener("beforeprint", () => {
  const address = byId("whole")?.href;
  if (!address) return;
  const request = new XMLHttpRequest();
  request.open("GET", address, false);
  request.send();
  if (request.status !== 200 || request.responseURL !== address) return; // the page says which rows it has
  htmx.swap("#live", request.responseText, { swapStyle: "morph" }, { select: "#live > *" });
  history.replaceState(null, "", address);
});

byId("dialog")?.addEventListener("close", showPauseOrResume);
document.addEventListener("selectionchange", showPauseOrResume);
document.addEventListener("visibilitychange", showPauseOrResume);
setInterval(showAge, 1000);
showAge();
