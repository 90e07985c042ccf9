// Keeps a refresh from disturbing the reader, and adds the few things that need a script.

const FOCUSABLE = "a[href], button, summary, [tabindex]";
const offline = document.getElementById("offline");
let kept = null;

const isRefresh = (event) => event.detail.requestConfig?.elt.id === "live";
const live = () => document.getElementById("live");
const identity = (element) => element.getAttribute("href") ?? element.closest("[id]").id + element.textContent;

function showCopyButtons() {
  if (navigator.clipboard) document.querySelectorAll("[data-copy]").forEach((button) => (button.hidden = false));
}

function warn(text) {
  offline.textContent = text;
  offline.hidden = false;
}

document.addEventListener("htmx:beforeRequest", (event) => {
  const selecting = !getSelection().isCollapsed && live()?.contains(getSelection().anchorNode);
  if (isRefresh(event) && (selecting || document.hidden || document.getElementById("dialog").open)) event.preventDefault();
});

document.addEventListener("htmx:beforeSwap", (event) => {
  if (event.detail.target.id !== "live") return;
  const focused = live().contains(document.activeElement) ? identity(document.activeElement) : null;
  const alike = [...live().querySelectorAll(FOCUSABLE)].filter((element) => identity(element) === focused);
  kept = {
    open: [...live().querySelectorAll("details[id][open]")].map((fold) => fold.id),
    scrolled: [...live().querySelectorAll(".scroll")].map((area) => area.scrollLeft),
    focused,
    nth: alike.indexOf(document.activeElement),
  };
});

document.addEventListener("htmx:afterSwap", () => {
  showCopyButtons();
  if (!kept) return;
  offline.hidden = true;
  kept.open.forEach((id) => document.getElementById(id)?.setAttribute("open", ""));
  live().querySelectorAll(".scroll").forEach((area, index) => (area.scrollLeft = kept.scrolled[index] ?? 0));
  const alike = [...live().querySelectorAll(FOCUSABLE)].filter((element) => identity(element) === kept.focused);
  (alike[kept.nth] ?? alike[0])?.focus({ preventScroll: true });
  kept = null;
});

// htmx leaves the old content in place when a request fails, so say that it is old.
document.addEventListener("htmx:sendError", () => warn("Queuesight does not answer, so this page is no longer being refreshed."));
document.addEventListener("htmx:responseError", (event) => {
  const gone = event.detail.xhr.status === 404;
  warn(gone ? "This is no longer in the cluster. What you see is how it last was." : "A request failed, so what you see may be old or incomplete.");
});

document.addEventListener("click", async (event) => {
  const copy = event.target.closest("[data-copy]");
  if (copy) {
    await navigator.clipboard.writeText(copy.previousElementSibling.textContent);
    copy.textContent = "Copied";
    setTimeout(() => (copy.textContent = "Copy"), 1500);
  }
  const link = event.target.closest("a[data-dialog]");
  if (link && !event.ctrlKey && !event.metaKey) {
    event.preventDefault();
    await htmx.ajax("GET", link.href, "#dialog-body");
    document.getElementById("dialog").showModal();
  }
  if (event.target.id === "dialog") event.target.close();
});

// A menu takes effect at once. Choosing a period also drops the dates, which would otherwise win.
document.addEventListener("change", ({ target }) => {
  if (!target.matches("[data-submit] select")) return;
  if (target.name === "period") target.form.from.value = target.form.to.value = "";
  target.form.requestSubmit();
});

showCopyButtons();
