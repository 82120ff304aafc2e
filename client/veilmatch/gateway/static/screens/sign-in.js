// The form that takes a token.
import { h } from "../render.js";
import { signIn } from "../session.js";
import { state } from "../state.js";
import { input, labelled } from "../widgets.js";

export function signInView() {
  const form = state.signIn;
  const token = input("token", form.typed, (text) => { form.typed = text; }, {
    type: "password",
    required: true,
    pattern: "\\s*[!-~]+\\s*",
    mounted: (field) => field.focus(),
  });
  return h("form", { id: "sign-in", class: "card", onsubmit: () => signIn(form.typed.trim()) },
    h("h2", {}, "Sign in"),
    labelled("Token", token,
      "Whoever runs this gateway makes the tokens. It printed one when it first started."),
    form.refusal && h("p", { class: "error", role: "alert" }, form.refusal),
    h("button", { class: "primary" }, "Sign in"));
}
