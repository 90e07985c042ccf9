// Tells the server that a person is at this page. A refresh does not, so a tab that is left open sees nothing.

const LOOK_EVERY_MS = 60000;
let lookedAt = 0;

function reportLook() {
  const form = document.getElementById("seen");
  if (!form || document.hidden || Date.now() - lookedAt < LOOK_EVERY_MS) return;
  lookedAt = Date.now();
  fetch(form.action, {
    method: "POST",
    headers: { "X-CSRFToken": form.elements.csrfmiddlewaretoken.value },
    body: new URLSearchParams({ shown: form.elements.shown.value }),
    keepalive: true,
  }).catch(() => {}); // the marks then last longer, and the refresh says that the server is away
}

for (const sign of ["pointermove", "pointerdown", "keydown", "wheel"]) {
  document.addEventListener(sign, reportLook, { passive: true });
}
reportLook();
