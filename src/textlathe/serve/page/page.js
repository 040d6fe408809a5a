// The demo page: it calls /predict as the user types, or /generate on submit.
// Texts and labels enter the page only as text nodes, so they are never parsed as HTML.
const MAX_DISPLAYED_LABELS = 10;
const DEBOUNCE_DELAY_MS = 200;
const MAX_GENERATED_TOKENS = 100;

const getElement = (id) => document.getElementById(id);
const form = document.querySelector("form");
let abortController = new AbortController();

function createElement(tag, ...children) {
  const element = document.createElement(tag);
  element.append(...children);
  return element;
}

// Return a table row with a name, a value and a bar that is filled to fraction.
function createMeterRow(name, formattedValue, fraction) {
  const meter = createElement("span");
  meter.className = "meter";
  meter.style.setProperty("--fill", `${100 * fraction}%`);
  const header = createElement("th", createElement("bdi", name));
  return createElement("tr", header, createElement("td", formattedValue, meter));
}

// Each request aborts the previous one, so a slow response never replaces a newer one.
async function postJson(path, body, handleResponse) {
  abortController.abort();
  abortController = new AbortController();
  const { signal } = abortController;
  try {
    const response = await fetch(path, {
      method: "POST",
      headers: { "Content-Type": "application/json" },
      body: JSON.stringify(body),
      signal,
    });
    if (!response.ok) throw new Error((await response.json()).detail);
    getElement("error").textContent = "";
    await handleResponse(response);
  } catch (error) {
    if (signal.aborted) return;
    getElement("result").hidden = true;
    getElement("error").textContent = error.message;
  }
}

function showPrediction({ prediction, probabilities, why: attributions }) {
  const probabilityRows = Object.entries(probabilities)
    .sort(([, first], [, second]) => second - first)
    .slice(0, MAX_DISPLAYED_LABELS)
    .map(([label, probability]) => createMeterRow(label, `${(100 * probability).toFixed(1)}%`, probability));
  const attributionRows = attributions.map(({ word, weight }) =>
    createMeterRow(word, weight.toFixed(2), weight / attributions[0].weight),
  );
  // A multi-label prediction is a list, which can be empty.
  getElement("prediction").textContent = [prediction].flat().join(", ") || "no label";
  getElement("probabilities").replaceChildren(...probabilityRows);
  getElement("attributions").replaceChildren(...attributionRows);
  getElement("result").hidden = false;
}

function classifyInput(hasPairs) {
  const text = getElement("text").value;
  const pair = getElement("pair").value;
  if (!(text + pair).trim()) {
    abortController.abort();
    getElement("result").hidden = true;
    return;
  }
  const body = { texts: [hasPairs ? [text, pair] : text], probabilities: true, explain: true };
  postJson("predict", body, async (response) => {
    const { predictions } = await response.json();
    showPrediction(predictions[0]);
  });
}

// Yield the data of each server-sent event. An event can span several network chunks.
async function* readEventData(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let incompleteEvent = "";
  while (true) {
    const { done, value } = await reader.read();
    if (done) return;
    const events = (incompleteEvent + value).split("\n\n");
    incompleteEvent = events.pop();
    yield* events.map((event) => event.slice("data: ".length));
  }
}

function generateText() {
  const prompt = getElement("text").value;
  const body = { prompt, max_tokens: MAX_GENERATED_TOKENS, stream: true };
  postJson("generate", body, async (response) => {
    const output = getElement("generated-text");
    output.replaceChildren(createElement("b", prompt));
    for await (const data of readEventData(response)) {
      if (data !== "[DONE]") output.append(JSON.parse(data).text);
    }
  });
}

const model = await (await fetch("health")).json();
if (model.kind === "classifier") {
  let debounceTimer;
  getElement("model-summary").textContent = `A classifier with ${model.labels.length} labels`;
  getElement("pair-field").hidden = !model.pairs;
  form.addEventListener("input", () => {
    clearTimeout(debounceTimer);
    debounceTimer = setTimeout(classifyInput, DEBOUNCE_DELAY_MS, model.pairs);
  });
} else {
  getElement("model-summary").textContent = "A language model";
  form.querySelector("button").hidden = false;
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    generateText();
  });
}
form.hidden = false;
getElement("text").focus();
