// Questions wait in inert templates, and only one page of them is in the document at a time.
const PAGE = 20;
const FIELDS = ["outcome", "run", "kind", "search"];
const element = (id) => document.getElementById(id);
const questions = [...document.querySelectorAll("template")].map((template) => ({
  template,
  texts: {},
  outcomes: template.dataset.outcomes.split(",").map((run) => run.split(" ")),
}));
// An original and its edit are shown together, or not at all.
const groups = new Map();
for (const question of questions) {
  const key = question.template.dataset.pair || question;
  groups.set(key, [...(groups.get(key) ?? []), question]);
}
let matching = new Set();
let pages = [];
let current = 0;

const plain = (text) => text.toLowerCase().replace(/\s+/g, " ").trim();
const countsPairs = () => element("outcome").value.startsWith("pair-");

// With a run chosen, the other run's reply is not searched.
function textOf(question, run) {
  const isRead = (part) => !run || (part.closest("section")?.classList.contains(`run-${run}`) ?? true);
  const parts = () => [...question.template.content.querySelectorAll(".searched, .rv-text")].filter(isRead);
  question.texts[run] ??= plain(parts().map((part) => part.textContent).join(" "));
  return question.texts[run];
}

function hasOutcome({ outcomes }, outcome, run) {
  if (outcome === "differ") {
    return outcomes[0][0] !== outcomes[1][0] && (run === "" || outcomes[run][0] === "right");
  }
  return !outcome || (run === "" ? outcomes : [outcomes[run]]).some((own) => own.includes(outcome));
}

function number(parts) {
  parts.forEach((part, index) => {
    part.prepend(Object.assign(document.createElement("span"), { className: "number", textContent: index + 1 }));
  });
}

function cardOf(question) {
  const card = document.importNode(question.template.content, true).firstElementChild;
  const all = (selector) => [...card.querySelectorAll(selector)];
  card.classList.toggle("partner", !matching.has(question));
  for (const image of all("img")) image.src = element(image.dataset.picture).textContent;
  number([...all(".numbered .rv-box:not(.rv-gold)"), ...all(".numbered .rv-gold")]);
  number(all(".numbered .rv-written"));
  return card;
}

// What the scores count: pairs under a filter for pairs, and otherwise questions, without those that only came along.
function countIn(some) {
  const matches = some.flat().filter((question) => matching.has(question));
  return countsPairs() ? new Set(matches.map(({ template }) => template.dataset.pair)).size : matches.length;
}

function show(page) {
  current = page;
  element("questions").replaceChildren(...(pages[page] ?? []).map(cardOf));
  const range = `${countIn(pages.slice(0, page)) + 1}–${countIn(pages.slice(0, page + 1))}`;
  element("count").value = pages.length ? `${range} of ${countIn(pages)}${countsPairs() ? " pairs" : ""}` : "No match";
  element("previous").disabled = page === 0;
  element("next").disabled = page + 1 >= pages.length;
}

function filter() {
  const [outcome, run, words] = [element("outcome").value, element("run").value, plain(element("search").value)];
  const ofKind = questions.filter(({ template }) => ["", template.dataset.kind].includes(element("kind").value));
  matching = new Set(ofKind.filter((own) => hasOutcome(own, outcome, run) && (!words || textOf(own, run).includes(words))));
  pages = [];
  for (const group of groups.values()) {
    if (!group.some((question) => matching.has(question))) continue;
    if (!pages.length || pages.at(-1).length + group.length > PAGE) pages.push([]);
    pages.at(-1).push(...group);
  }
  show(0);
}

const topOf = (part) => part.getBoundingClientRect().top + scrollY - element("filters").offsetHeight;

function turn(by) {
  show(current + by);
  scrollTo(0, topOf(element("questions")));
}

// A linked question may be on another page, or filtered out.
function follow(hash) {
  const id = hash.slice(1);
  const linked = questions.find(({ template }) => template.content.firstElementChild.id === id);
  if (!linked) return;
  element("filters").reset();
  filter();
  show(pages.findIndex((page) => page.includes(linked)));
  element(id).classList.add("linked");
  scrollTo(0, topOf(element(id)) - 4);
}

element("filters").addEventListener("input", () => {
  history.replaceState(FIELDS.map((id) => element(id).value), "", location.pathname + location.search);
  filter();
  scrollTo(0, Math.min(scrollY, topOf(element("questions"))));
});
element("filters").addEventListener("submit", (event) => event.preventDefault());
element("previous").addEventListener("click", () => turn(-1));
element("next").addEventListener("click", () => turn(1));
for (const link of document.querySelectorAll("a[href^='#']")) {
  link.addEventListener("click", (event) => {
    event.preventDefault();
    history.pushState(null, "", link.hash); // so that Back returns to the warning
    follow(link.hash);
  });
}
addEventListener("hashchange", () => follow(location.hash));
element("questions").addEventListener("click", ({ target }) => {
  (target.closest(".rv-scene") ?? target.closest(".rv-crops img"))?.classList.toggle("enlarged");
});
const kinds = new Set(questions.map(({ template }) => template.dataset.kind).filter(Boolean));
element("kind").append(...[...kinds].sort().map((kind) => new Option(kind, kind)));
element("kind").parentElement.hidden = kinds.size < 2;
// A reload keeps the filters, which are in the history's entry.
addEventListener("pageshow", () => {
  history.state?.forEach((value, index) => (element(FIELDS[index]).value = value));
  filter();
  follow(location.hash);
});
