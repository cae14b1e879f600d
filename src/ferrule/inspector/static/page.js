// The page's keys: a digit shows a tab, arrows move among tabs, and "/" goes to a search box.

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

document.addEventListener("keydown", (event) => {
  const { key, target } = event;
  if (event.defaultPrevented || event.ctrlKey || event.metaKey || event.altKey) return;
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
