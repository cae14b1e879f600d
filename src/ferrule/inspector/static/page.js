// The page's keys: a digit shows a tab, arrows move among tabs, "/" goes to a search box,
// and Escape goes back from a detail to its list.

function isTyping(target) {
  return target.isContentEditable || target.matches("textarea, select, input:not([type=checkbox], [type=radio])");
}

function firstVisible(selector) {
  return [...document.querySelectorAll(selector)].find((element) => element.checkVisibility());
}

function neighbourTab(tab, step) {
  const tabs = [...tab.parentElement.children];
  return tabs.at((tabs.indexOf(tab) + step) % tabs.length);
}

function listFor(target) {
  const detail = target.closest(".f-detail, .history-detail");
  const lists = [...(detail?.parentElement.querySelectorAll(":scope > .f-sidebar [role=listbox]") ?? [])];
  return lists.find((list) => list.hasAttribute("aria-activedescendant")) ?? lists[0];
}

document.addEventListener("keydown", (event) => {
  const { key, target } = event;
  if (event.defaultPrevented || event.ctrlKey || event.metaKey || event.altKey) return;
  // An input method uses Escape to drop a word.
  if (key === "Escape" && !event.isComposing) listFor(target)?.focus();
  if (isTyping(target) || target.closest("[role=dialog], [role=menu]")) return;
  const step = { ArrowLeft: -1, ArrowRight: 1 }[key];
  let next;
  if (key === "/") {
    next = firstVisible("input[type=search]");
    next?.select();
  } else if (/^[1-9]$/.test(key)) {
    next = document.querySelector(`.f-tab[aria-keyshortcuts="${key}"]`);
    next?.click();
  } else if (step && target.matches(".f-tab")) {
    next = neighbourTab(target, step);
    next.click();
  }
  if (next) {
    next.focus();
    event.preventDefault();
  }
});
