"use strict";

const queryAll = (selector, root = document) => [...root.querySelectorAll(selector)];
const getViewportTop = (element) => element?.getBoundingClientRect().top;

const filterForm = document.getElementById("the_filters");
const filterFields = queryAll("input, select", filterForm);
const claims = queryAll(".claim");
const searchTextByClaim = new Map(claims.map((claim) => [claim, getSearchText(claim)]));

// Fold case and whitespace, and expand equation ranges: "Eqs. 3–5" becomes "eq 3 eq 4 eq 5".
function normalizeText(text) {
  return text.normalize("NFKC").toLowerCase().replace(/\s+/g, " ")
    .replace(/\beqs?\.? ?(?=\d)/g, "eq ")
    .replace(/\beq (\d\d?)[–-](\d\d?)/g, (_, first, last) =>
      Array.from({ length: last - first + 1 }, (_, offset) => `eq ${Number(first) + offset}`).join(" "));
}

function getSearchText(claim) {
  return normalizeText(queryAll(".searchable", claim).map((element) => element.textContent).join(" "));
}

// Return a pattern for each word of the query. A number belongs to the word before it and must
// match whole, so "Eq. 1" matches neither "1" nor "Eq. 12".
function buildSearchPatterns(query) {
  return normalizeText(query).trim().split(/ (?!\d)/).map((word) =>
    new RegExp(word.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&").replace(/\d$/, "$&(?!\\d)")));
}

function applyFilters() {
  const { q: query, ...menuValues } = Object.fromEntries(new FormData(filterForm));
  const patterns = buildSearchPatterns(query);
  for (const claim of claims) {
    const matchesMenu = ([name, value]) =>
      !value || [claim.dataset[name], ...claim.dataset.flags.split(" ")].includes(value);
    const matchesPattern = (pattern) => pattern.test(searchTextByClaim.get(claim));
    claim.hidden = !(Object.entries(menuValues).every(matchesMenu) && patterns.every(matchesPattern));
  }
  for (const topic of queryAll(".topic")) topic.hidden = !topic.querySelector(".claim:not([hidden])");
  const visibleCount = claims.filter((claim) => !claim.hidden).length;
  filterForm.querySelector("[role=status]").textContent = `${visibleCount} of ${claims.length} claims`;
  filterForm.querySelector("button").disabled = filterFields.every((field) => !field.value);
}

function saveFiltersToUrl() {
  const url = new URL(location);
  const activeFields = filterFields.filter((field) => field.value);
  url.search = new URLSearchParams(activeFields.map((field) => [field.name, field.value]));
  if (findLinkedClaim()?.hidden) url.hash = "";
  history.replaceState(null, "", url);
}

function clearFilters() {
  for (const field of filterFields) field.value = "";
  applyFilters();
  saveFiltersToUrl();
}

function findLinkedClaim() {
  return claims.find((claim) => `#${claim.id}` === location.hash);
}

function openLinkedClaim() {
  const claim = findLinkedClaim();
  if (!claim) return;
  if (claim.hidden) clearFilters();
  claim.open = true;
  claim.scrollIntoView();
  claim.querySelector("summary").focus({ preventScroll: true });
}

function restoreStateFromUrl(event) {
  const parameters = new URLSearchParams(location.search);
  for (const field of filterFields) {
    field.value = parameters.get(field.name) ?? "";
    if (field.selectedIndex < 0) field.value = "";
  }
  applyFilters();
  const scrollAnchor = event && history.state;  // It is set if the user navigates back to this URL.
  if (!scrollAnchor) return openLinkedClaim();
  requestAnimationFrame(() =>
    scrollBy(0, getViewportTop(queryAll("*")[scrollAnchor.elementIndex]) - scrollAnchor.top));
}

// Opening a claim moves the content below it, so the scroll position to restore is saved relative
// to an element.
function handleLinkClick(event) {
  const link = event.target.closest("a");
  if (!link) return;
  const isCurrentUrl = link.href === location.href;  // The browser then fires no hashchange event.
  const element = link.closest("nav") ? document.elementFromPoint(innerWidth / 2, innerHeight / 2) : link;
  const scrollAnchor = { elementIndex: queryAll("*").indexOf(element), top: getViewportTop(element) };
  history.replaceState(isCurrentUrl ? null : scrollAnchor, "");
  if (isCurrentUrl) openLinkedClaim();
}

// Show the frame for the values of the controls, of which the last varies fastest.
function updateExplorer(explorer, controls) {
  let frameIndex = 0;
  for (const control of controls) {
    const values = control.options ?? JSON.parse(control.dataset.values);
    frameIndex = frameIndex * values.length + Number(control.value);
    if (control.options) continue;  // Only a slider has a label with its value.
    control.previousElementSibling.textContent = values[control.value];
    control.setAttribute("aria-valuetext", values[control.value]);
  }
  for (const element of queryAll("[data-frame]", explorer)) {
    element.toggleAttribute("hidden", Number(element.dataset.frame) !== frameIndex);
  }
}

filterForm.hidden = false;
filterForm.addEventListener("input", () => {
  applyFilters();
  saveFiltersToUrl();
});
filterForm.addEventListener("submit", (event) => event.preventDefault());
filterForm.addEventListener("reset", () => {
  clearFilters();
  filterFields[0].focus();
});
for (const eventType of ["popstate", "hashchange"]) addEventListener(eventType, restoreStateFromUrl);
document.addEventListener("click", handleLinkClick);
restoreStateFromUrl();

for (const explorer of queryAll(".explorer")) {
  const controls = queryAll("input, select", explorer);
  for (const control of controls) control.disabled = false;
  explorer.addEventListener("input", () => updateExplorer(explorer, controls));
}
