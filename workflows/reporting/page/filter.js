"use strict";
// Filters and reveals the findings. Without this script, the report is complete but has no toolbar.
//
// The URL's fragment is the only state: `#TARGET?NAME=VALUE&...` has the id of the element to show
// and the filter. Unlike the query string, it is never sent to a server or part of a signed URL.

const PAGE_SIZE = 200; // The layout of thousands of findings would delay each keystroke.

const form = document.getElementById("filter");
const controls = [...form.querySelectorAll("input, select")];
const sections = [...document.querySelectorAll("section")];
const findings = [...document.querySelectorAll(".finding")];
const searchTexts = findings.map((finding) => finding.textContent.toLowerCase());
const filePaths = new Set(findings.map((finding) => finding.dataset.file));

function readState() {
  const [, targetId, query] = location.hash.match(/^#?([^?]*)\??(.*)$/);
  return { targetId, parameters: new URLSearchParams(query) };
}

function writeState({ targetId, parameters }, { replace = false } = {}) {
  const fragment = `#${targetId}${parameters.size ? `?${parameters}` : ""}`;
  if (replace || fragment === location.hash) history.replaceState(null, "", fragment);
  else history.pushState(null, "", fragment);
}

// Return a predicate on a finding and its index, or null if `parameters` has no filter.
function createMatcher(parameters) {
  const criteria = controls
    .filter((control) => control.name !== "text" && parameters.get(control.name))
    .map((control) => [control.name, parameters.get(control.name)]);
  const text = (parameters.get("text") ?? "").trim();
  const words = [];
  // The path of a file selects that file, and not every finding that mentions it.
  for (const word of filePaths.has(text) ? [text] : text.split(/\s+/)) {
    if (filePaths.has(word)) criteria.push(["file", word]);
    else if (word) words.push(word.toLowerCase());
  }
  if (criteria.length + words.length === 0) return null;
  return (finding, index) =>
    criteria.every(([name, value]) => finding.dataset[name] === value) &&
    words.every((word) => searchTexts[index].includes(word));
}

// Show the findings that match the URL's filter. Its target is shown even if it does not match.
function applyFilter({ showAll = false } = {}) {
  const { targetId, parameters } = readState();
  const target = document.getElementById(targetId);
  const isMatch = createMatcher(parameters);
  const maxCount = showAll || parameters.has("all") ? Infinity : PAGE_SIZE;
  const visibleSections = new Set([target?.closest("section")]);
  let matchCount = 0;
  findings.forEach((finding, index) => {
    const matches = !isMatch || isMatch(finding, index);
    if (matches) matchCount += 1;
    const isInTarget = finding === target || (matches && finding.parentElement === target);
    finding.hidden = !(isInTarget || (matches && matchCount <= maxCount));
    finding.classList.toggle("target", finding === target);
    if (!finding.hidden) visibleSections.add(finding.parentElement);
  });
  for (const section of sections) {
    const dependsOnFindings = isMatch || section.querySelector(".finding");
    section.hidden = Boolean(dependsOnFindings) && !visibleSections.has(section);
  }
  const { count, clear, showAll: showAllButton } = form.elements;
  count.value = isMatch ? `${matchCount} of ${findings.length}` : "";
  clear.hidden = !isMatch;
  showAllButton.hidden = matchCount <= maxCount;
  showAllButton.textContent = `Showing ${maxCount}. Show all ${matchCount}`;
}

// Make the whole page agree with the URL, and scroll to its target.
function restoreState() {
  const { targetId, parameters } = readState();
  for (const control of controls) control.value = parameters.get(control.name) ?? "";
  applyFilter();
  const target = document.getElementById(targetId);
  if (!target) return;
  const details = target.matches("details") ? target : target.querySelector(":scope > .appendix");
  if (details) details.open = true;
  // The toolbar's height depends on how its controls wrap.
  const isSticky = getComputedStyle(form).position === "sticky";
  document.documentElement.style.scrollPaddingTop = `${(isSticky ? form.offsetHeight : 0) + 8}px`;
  target.scrollIntoView();
}

function setExpanded(elements, isExpanded) {
  for (const details of elements) details.open = isExpanded;
}

let wasTyping = false; // Consecutive keystrokes share one history entry.
form.addEventListener("input", (event) => {
  const isTyping = event.target.name === "text";
  const parameters = new URLSearchParams([...new FormData(form)].filter(([, value]) => value));
  writeState({ targetId: "", parameters }, { replace: isTyping && wasTyping });
  wasTyping = isTyping;
  applyFilter();
});
form.addEventListener("submit", (event) => event.preventDefault());

function navigateTo(state) {
  writeState(state);
  wasTyping = false;
  restoreState();
}

form.elements.clear.addEventListener("click", () => {
  navigateTo({ targetId: "", parameters: new URLSearchParams() });
});
form.elements.showAll.addEventListener("click", () => {
  const { parameters } = readState();
  parameters.set("all", "1");
  navigateTo({ targetId: "", parameters });
});
form.elements.expand.addEventListener("click", ({ target: button }) => {
  const shouldExpand = button.textContent === "Expand all";
  setExpanded(document.querySelectorAll("details"), shouldExpand);
  button.textContent = shouldExpand ? "Collapse all" : "Expand all";
});

// A link keeps the filter. With a modifier key, the browser handles the click.
addEventListener("click", (event) => {
  const link = event.target.closest("a");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
  event.preventDefault();
  navigateTo({ ...readState(), targetId: link.hash.slice(1) });
});
addEventListener("hashchange", () => {
  wasTyping = false;
  restoreState();
});

// Expand every match for printing, and collapse the same elements afterwards.
let collapsedElements = [];
addEventListener("beforeprint", () => {
  applyFilter({ showAll: true });
  collapsedElements = [...document.querySelectorAll("details:not([open])")];
  setExpanded(collapsedElements, true);
});
addEventListener("afterprint", () => {
  setExpanded(collapsedElements, false);
  applyFilter();
});

form.hidden = false;
restoreState();
