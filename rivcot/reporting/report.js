// Questions wait in inert templates, and only one page of them is in the document at a time.
const PAGE = 20;
const element = (id) => document.getElementById(id);
const questions = [...document.querySelectorAll("template")].map((template) => ({
  template,
  outcomes: template.dataset.outcomes.split(",").map((run) => run.split(" ")),
}));
let matching = questions;
let start = 0;

const plain = (text) => text.toLowerCase().replace(/\s+/g, " ").trim();

function textOf(question) {
  question.text ??= plain(
    [...question.template.content.querySelectorAll(".searched, .rv-text")].map((part) => part.textContent).join(" "),
  );
  return question.text;
}

function hasOutcome({ outcomes }, outcome, run) {
  if (outcome === "differ") {
    return outcomes[0][0] !== outcomes[1][0] && (run === "" || outcomes[run][0] === "right");
  }
  return !outcome || (run === "" ? outcomes : [outcomes[run]]).some((own) => own.includes(outcome));
}

function show() {
  const page = matching.slice(start, start + PAGE).map(({ template }) => document.importNode(template.content, true));
  for (const image of page.flatMap((card) => [...card.querySelectorAll("img")])) {
    image.src = element(image.dataset.picture).textContent;
  }
  element("questions").replaceChildren(...page);
  element("count").value = page.length ? `${start + 1}–${start + page.length} of ${matching.length}` : "No match";
  element("previous").disabled = start === 0;
  element("next").disabled = start + PAGE >= matching.length;
}

function filter() {
  const [outcome, run, words] = [element("outcome").value, element("run").value, plain(element("search").value)];
  matching = questions.filter((own) => hasOutcome(own, outcome, run) && (!words || textOf(own).includes(words)));
  const pairs = new Set(matching.map(({ template }) => template.dataset.pair).filter(Boolean));
  if (pairs.size) matching = questions.filter(({ template }) => pairs.has(template.dataset.pair)); // both or neither
  start = 0;
  show();
}

function turn(pages) {
  start += pages * PAGE;
  show();
  scrollTo(0, element("questions").offsetTop - element("filters").offsetHeight);
}

element("filters").addEventListener("input", filter);
element("filters").addEventListener("submit", (event) => event.preventDefault());
element("previous").addEventListener("click", () => turn(-1));
element("next").addEventListener("click", () => turn(1));
addEventListener("pageshow", filter); // by then the browser has put back what the form held before a reload
