// The swap style "morph", which makes an element's content like the server's by changing only what differs.
// Nodes that stay keep their scroll, focus, typed text and folds. So does all that is inside [data-kept].

// What tells an element from its siblings, wherever it moves among them: its id, or for a row what it links to.
function identityOf(node) {
  if (!(node instanceof Element)) return "";
  if (node.id) return `${node.tagName}#${node.id}`;
  const mark = node.matches("a") ? node : node.querySelector("[id], a[href]");
  return mark ? `${node.tagName} ${mark.id || mark.getAttribute("href")}` : "";
}

// An element with no match by identity may become another of its kind, unless the reader would lose their place.
function kindOf(node) {
  if (!(node instanceof Element)) return node.nodeName;
  if (node.id || (node.matches("tr, li") && identityOf(node))) return "";
  if (node.matches("option")) return `OPTION ${node.value}`;
  return `${node.tagName}.${node.classList[0] ?? ""}`;
}

function grouped(nodes, keyOf) {
  const groups = new Map();
  for (const node of nodes) {
    const key = keyOf(node);
    if (!groups.has(key)) groups.set(key, []);
    groups.get(key).push(node);
  }
  return groups;
}

// Maps each new node to the old one that is to become it, if there is one.
function pairs(oldNodes, newNodes) {
  const paired = new Map();
  const spare = new Set(oldNodes);
  for (const keyOf of [identityOf, kindOf]) {
    const byKey = grouped(spare, keyOf);
    for (const node of newNodes) {
      const key = paired.has(node) ? "" : keyOf(node);
      const old = key && byKey.get(key)?.shift();
      if (!old) continue;
      paired.set(node, old);
      spare.delete(old);
    }
  }
  return { paired, spare };
}

function morphChildren(parent, model) {
  const newNodes = [...model.childNodes];
  const { paired, spare } = pairs(parent.childNodes, newNodes);
  spare.forEach((node) => node.remove());
  let place = parent.firstChild;
  for (const node of newNodes) {
    const old = paired.get(node);
    if (old === place) place = place.nextSibling;
    else parent.insertBefore(old ?? node, place);
    if (old) morph(old, node);
    else if (node instanceof Element) htmx.process(node);
  }
}

function morphAttributes(element, model) {
  const names = new Set([...element.getAttributeNames(), ...model.getAttributeNames()]);
  names.delete("open"); // a fold is the reader's to open or close
  const changed = [...names].filter((name) => model.getAttribute(name) !== element.getAttribute(name));
  for (const name of changed) {
    if (model.hasAttribute(name)) element.setAttribute(name, model.getAttribute(name));
    else element.removeAttribute(name);
  }
  if (changed.some((name) => name.startsWith("hx-"))) htmx.process(element);
}

function morph(node, model) {
  if (!(node instanceof Element)) {
    if (node.nodeValue !== model.nodeValue) node.nodeValue = model.nodeValue;
    return;
  }
  if (node.matches("[data-kept], noscript")) return;
  const chosen = node.matches("select") ? node.value : null;
  morphAttributes(node, model);
  morphChildren(node, model);
  if (chosen !== null && node.value !== chosen && [...node.options].some(({ value }) => value === chosen)) {
    node.value = chosen;
  }
}

htmx.defineExtension("morph", {
  handleSwap(style, target, fragment) {
    if (style !== "morph") return false;
    const focused = document.activeElement;
    morphChildren(target, fragment);
    if (focused.isConnected && focused !== document.activeElement) focused.focus({ preventScroll: true }); // it moved
    return true;
  },
});
