// Ctrl+Enter runs the call or answers the question, and a question takes the focus only from a user who waits.

let isWaiting = false;

function actionFor(target) {
  const question = target.closest(".f-question");
  if (question) return question.querySelector("[data-action=answer]");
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
  // Never a button, so that a stray Enter gives no consent.
  (card.querySelector("textarea, select") ?? card).focus();
};
