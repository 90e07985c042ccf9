// The few things about buttons and forms that need a script.

document.documentElement.classList.toggle("has-clipboard", Boolean(navigator.clipboard));

document.addEventListener("click", async ({ target }) => {
  const copy = target.closest("[data-copy]");
  if (!copy) return;
  await navigator.clipboard.writeText(copy.previousElementSibling.textContent);
  copy.textContent = "Copied";
  setTimeout(() => (copy.textContent = "Copy"), 1500);
});

// A menu takes effect at once. Choosing a period also drops the dates, which would otherwise win.
document.addEventListener("change", ({ target }) => {
  if (target.matches("select[name=period]") && target.form.from) target.form.from.value = target.form.to.value = "";
  if (target.matches("[data-submit] select")) target.form.requestSubmit();
});

// A sign-in in another tab outdates this page's CSRF token. Of two, Django checks the later.
document.addEventListener("formdata", ({ formData }) => {
  const current = document.cookie.match(/(?:^|; )queuesight_csrf=(\w+)/);
  if (current && formData.has("csrfmiddlewaretoken")) formData.append("csrfmiddlewaretoken", current[1]);
});

document.querySelector("[aria-invalid]")?.focus();
