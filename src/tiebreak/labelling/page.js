// Every text reaches the page through textContent, so none of it is ever read as markup.
"use strict";

const KEYS = "123456789abcdefghijklmnopqrtvwxyz"; // S and U skip and undo.
const byId = (id) => document.getElementById(id);
const copyOf = (id) => byId(id).content.firstElementChild.cloneNode(true);
let state = null;
let busy = false;

async function send(action) {
  if (busy) return;
  setBusy(true);
  const marks = state?.question?.answers.map((answer) => answer.right);
  const post = action && { method: "POST", body: JSON.stringify({ action, step: state.step, marks }) };
  let reply;
  try {
    const response = await fetch("state", { ...post, headers: { Authorization: `Bearer ${location.hash.slice(1)}` } });
    reply = await response.json();
  } catch {
    reply = { error: "tiebreak has stopped; run the same command again, and open the address that it prints" };
  }
  byId("error").textContent = reply.error ? `${action ? "Not saved" : "Nothing to show"}: ${reply.error}.` : "";
  if ("step" in reply) show(reply);
  setBusy(false);
}

function setBusy(value) {
  busy = value;
  document.body.setAttribute("aria-busy", value);
  byId("mark").disabled = byId("skip").disabled = busy || !state?.question;
  byId("undo").disabled = busy || !state?.can_undo;
}

function show(reply) {
  state = reply;
  for (const name of ["verdict", "progress", "next"]) byId(name).textContent = state[name];
  const reach = 1.1 * Math.max(1, ...state.intervals.flatMap(({ low, high }) => [-low, high]));
  byId("intervals").replaceChildren(...state.intervals.map((interval) => intervalFigure(interval, reach)));
  const question = state.question;
  byId("about").hidden = false;
  byId("work").hidden = !question;
  byId("done").hidden = Boolean(question);
  if (!question) return;
  byId("prompt").textContent = question.prompt;
  byId("prompt").scrollTop = 0;
  byId("problem").textContent = question.problem ? `The judge proposed nothing: ${question.problem}` : "";
  byId("extras").replaceChildren(...question.extras.map(extraDetails));
  byId("answers").replaceChildren(...question.answers.map(answerCard));
  showMarks();
  scrollTo(0, 0);
}

function intervalFigure({ name, text, gain, low, high }, reach) {
  const figure = copyOf("interval");
  const across = (value) => 50 + (50 * value) / reach;
  figure.querySelector(".name").textContent = name;
  figure.querySelector("b").textContent = text;
  Object.assign(figure.querySelector(".span").style, { left: `${across(low)}%`, right: `${100 - across(high)}%` });
  figure.querySelector(".point").style.left = `${across(gain)}%`;
  return figure;
}

function extraDetails([name, text]) {
  const details = copyOf("extra");
  details.open = name === "Reference";
  details.querySelector("summary").textContent = name;
  details.querySelector("pre").textContent = text;
  return details;
}

function answerCard(answer, number) {
  const card = copyOf("answer");
  const notes = [
    answer.cut_off && "Cut off.",
    !answer.text.trim() && "Empty.",
    answer.proposed !== null && `The judge says ${answer.proposed ? "right" : "wrong"}.`,
  ];
  card.querySelector("kbd").textContent = KEYS.charAt(number).toUpperCase();
  card.querySelector(".final").textContent = answer.final;
  card.querySelector("p").textContent = notes.filter(Boolean).join(" ");
  card.querySelector("pre").textContent = answer.text;
  card.querySelector("button").onclick = (event) => {
    toggle(number);
    if (event.detail) event.currentTarget.blur(); // After a click, Enter must save.
  };
  return card;
}

function toggle(number) {
  const answer = state?.question?.answers[number];
  if (!answer || busy) return;
  answer.right = !answer.right;
  showMarks();
}

function showMarks() {
  const answers = state.question.answers;
  answers.forEach(({ right }, number) => {
    const card = byId("answers").children[number];
    card.classList.toggle("right", right);
    card.querySelector("button").setAttribute("aria-pressed", right);
    card.querySelector(".mark").textContent = right ? "✓ Right" : "Wrong";
  });
  byId("saving").textContent = `Save: ${answers.filter(({ right }) => right).length || "none"} right`;
}

for (const action of ["mark", "skip", "undo"]) {
  byId(action).onclick = (event) => {
    if (event.detail) event.currentTarget.blur();
    send(action);
  };
}

addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  // A key that is held down must not label questions unseen.
  if (event.repeat) return event.key === "Enter" && event.preventDefault();
  const key = event.key.toLowerCase();
  const action = { enter: "mark", s: "skip", u: "undo" }[key];
  if (key === "enter" && event.target.closest("button, summary")) return;
  if (action) byId(action).click();
  else if (key.length === 1) toggle(KEYS.indexOf(key));
});
addEventListener("hashchange", () => send());
send();
