// Draws one page of questions at a time, so that the report opens at once however many there are.
const PAGE = 50;
const [data, list, search, side, shown, previous, next] =
  ["data", "changes", "search", "side", "shown", "previous", "next"].map((id) => document.getElementById(id));
const changes = JSON.parse(data.textContent);
let matching = changes, start = 0;

// Strings become text nodes, so model text is never parsed as markup.
function element(tag, className, ...children) {
  const node = document.createElement(tag);
  node.className = className;
  node.append(...children);
  return node;
}

function candidate(c) {
  const label = element("b", c.isTop ? "good" : "bad", c.label);
  return element("div", "candidate",
    element("div", "", element("b", "", c.lineage), c.roles ? ` (${c.roles}): ` : ": ", label),
    element("div", "small soft", `score ${c.score} · final answer: ${c.answer}`),
    element("pre", "", c.text));
}

function question(change) {
  const texts = [["Prompt", change.prompt], ["Draft", change.draft], ["Gold answer", change.gold]];
  return element("details", "change",
    element("summary", "", element("b", change.isGain ? "good" : "bad", change.side), " ",
      element("span", "soft", change.where), " ", element("span", "opening", change.prompt.slice(0, 160))),
    ...texts.filter(([, text]) => text !== null).map(([name, text]) =>
      element("div", "", element("span", "small soft", name), element("pre", "", text))),
    element("p", "why", change.why),
    element("div", "candidates", ...change.candidates.map(candidate)));
}

function draw(from) {
  start = from;
  const page = matching.slice(start, start + PAGE);
  list.textContent = "";
  list.append(...page.map(question));
  shown.textContent = page.length ? `${start + 1} to ${start + page.length} of ${matching.length}` : "None.";
  previous.disabled = start === 0;
  next.disabled = start + PAGE >= matching.length;
}

search.oninput = side.oninput = () => {
  const words = search.value.toLowerCase();
  const texts = (c) => [c.where, c.prompt, c.gold || "", ...c.candidates.map((one) => one.text)];
  matching = changes.filter((c) => c.side.startsWith(side.value) && texts(c).some((t) => t.toLowerCase().includes(words)));
  draw(0);
};
previous.onclick = () => draw(start - PAGE);
next.onclick = () => draw(start + PAGE);
draw(0);
