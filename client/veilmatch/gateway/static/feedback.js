// What the operator is told and asked: work in progress, notices and questions.
import { explained } from "./messages.js";
import { h } from "./render.js";
import { changed, state } from "./state.js";
import { button, dialog, singleClick } from "./widgets.js";

/** Shows the label as work in progress until the action is over, and returns its result. */
export async function working(label, action) {
  const visit = state;
  const job = { label };
  visit.work.add(job);
  try {
    return await action();
  } finally {
    visit.work.delete(job);
    changed();
  }
}

/** Runs an action unless it is running, and shows the notice that it returns, or its failure. */
export async function perform(label, action) {
  const visit = state;
  if ([...visit.work].some((job) => job.label === label)) return;
  visit.notice = null;
  visit.notice = await working(label, action).catch((failure) => ({
    tone: "warning",
    title: failure.isUncertain ? "Not confirmed" : "Not done",
    detail: `${label}: ${explained(failure)}`,
  }));
}

/** Asks a question, and resolves to true if the button that reads `yes` is pressed. */
export function confirmed({ title, detail, yes }) {
  return new Promise((resolve) => {
    state.question = { title, detail, yes, resolve };
    changed();
  });
}

export function answer(isYes) {
  state.question?.resolve(isYes);
  state.question = null;
}

export function questionView() {
  const { question } = state;
  return dialog("question", question?.title, () => answer(false), question && [
    h("p", {}, question.detail),
    h("div", { class: "pair" },
      button("Cancel", () => answer(false), { autofocus: true }),
      button(question.yes, singleClick(() => answer(true)), { class: "primary danger" })),
  ]);
}

/** Returns an outcome. Its tone is "good", "bad", "warning" or "busy". */
export function verdict({ tone, title, detail }, ...more) {
  return h("div", { class: `verdict ${tone}` },
    h("div", {}, h("strong", {}, title), h("p", {}, detail)), more);
}

export function noticeView() {
  const dismiss = () => { state.notice = null; };
  return h("div", { id: "notice", role: "status" },
    state.notice && verdict(state.notice, button("Dismiss", dismiss, { class: "plain" })));
}
