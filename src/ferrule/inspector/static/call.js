// Ctrl+Enter runs the call or answers the question, and a question takes the focus only from a user who waits.

let isWaiting = false;
let focusBeforeQuestion = null;

function actionFor(target) {
  const question = target.closest(".f-question");
  if (question) return question.querySelector("[open] [data-action=answer]");
  if (target.closest("[role=dialog], [role=menu]")) return null;
  return [...document.querySelectorAll("[data-action=run]")].find((button) => button.checkVisibility());
}

document.addEventListener("keydown", (event) => {
  isWaiting = false;
  if (event.key !== "Enter" || !(event.ctrlKey || event.metaKey) || event.isComposing) return;
  const action = actionFor(event.target);
  if (!action) return;
  event.preventDefault();
  event.stopPropagation();
  if (!event.repeat) action.click();
}, true);

document.addEventListener("pointerdown", () => { isWaiting = false; }, true);

document.addEventListener("click", ({ target }) => {
  isWaiting = Boolean(target.closest("[data-action=run], .f-question-actions"));
}, true);

window.offerFocus = (card) => {
  if (!card || !isWaiting) return;
  isWaiting = false;
  if (document.activeElement !== document.body) focusBeforeQuestion = document.activeElement;
  // Never a button, so that a stray Enter gives no consent.
  (card.querySelector("textarea, select") ?? card).focus();
};

window.returnFocus = () => {
  // Never a button, so that a second Enter does not run the call again.
  if (document.activeElement !== document.body || focusBeforeQuestion?.matches("button")) return;
  focusBeforeQuestion?.focus({ preventScroll: true });
};

// Under a long form, a new run would be out of sight. Its least height is scrolled into view.
window.revealRun = (holder) => {
  requestAnimationFrame(() => {
    const pane = holder?.closest(".f-detail");
    if (!pane) return;
    const top = holder.getBoundingClientRect().top;
    const view = pane.getBoundingClientRect();
    pane.scrollTop += Math.max(top + parseFloat(getComputedStyle(holder).minHeight) - view.bottom, 0) + Math.min(top - view.top, 0);
  });
};
