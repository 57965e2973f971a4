// The page around chat.js.
const find = (/** @type {string} */ selector) =>
  /** @type {HTMLElement} */ (document.querySelector(selector));
const box = /** @type {HTMLTextAreaElement} */ (find("textarea"));
const form = /** @type {HTMLFormElement} */ (find("form"));

/** The style sheet shows and hides the controls by this: loading, failed, idle or busy. */
function setState(/** @type {string} */ state) {
  document.body.dataset.state = state;
  find("#send").toggleAttribute("disabled", state !== "idle");
  find("#new").toggleAttribute("disabled", state !== "idle");
}

function showProgress(/** @type {{ loaded: number, total: number }} */ { loaded, total }) {
  Object.assign(find("progress"), { value: loaded, max: total });
  find("#loading p").textContent =
    `Loading the model: ${Math.round(loaded / 1e6)} of ${Math.round(total / 1e6)} MB`;
}

/** Changes the page, and keeps to the end of the chat unless the reader has scrolled up. */
function follow(/** @type {() => void} */ change) {
  const main = find("main");
  const isAtEnd = main.scrollHeight - main.scrollTop - main.clientHeight < 48;
  change();
  if (isAtEnd) main.scrollTop = main.scrollHeight;
}

function addMessage(/** @type {string} */ speaker, text = "") {
  const message = Object.assign(document.createElement("li"), { className: speaker });
  const [body, note] = [document.createElement("p"), document.createElement("small")];
  body.textContent = text;
  message.append(body, note);
  find("ol").append(message);
  message.scrollIntoView();
  return { body, note };
}

const chat = await import("./chat.js")
  .then(({ startChat }) => startChat(showProgress))
  .catch((error) => {
    find("#failed code").textContent = error.message;
    setState("failed");
    throw error;
  });
let stopper = new AbortController();

async function send(/** @type {string} */ message) {
  setState("busy");
  stopper = new AbortController();
  addMessage("user", message);
  const { body, note } = addMessage("assistant");
  let [count, start] = [0, 0];
  try {
    for await (const text of chat.reply(message, stopper.signal)) {
      start ||= performance.now();
      const speed = (1000 * count++) / (performance.now() - start);
      follow(() => {
        body.textContent = text;
        if (count > 1) note.textContent = `${count} tokens, ${speed.toFixed(1)} a second`;
      });
    }
  } catch (error) {
    note.textContent = `${error.message}. Start a new chat to go on.`;
  }
  setState("idle");
  box.focus();
}

form.addEventListener("submit", (event) => {
  event.preventDefault();
  if (document.body.dataset.state !== "idle" || !box.value.trim()) return;
  send(box.value.trim());
  box.value = "";
});
box.addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  form.requestSubmit();
});
for (const button of document.querySelectorAll("#welcome button"))
  button.addEventListener("click", () => send(button.textContent));
find("#stop").addEventListener("click", () => stopper.abort());
find("#new").addEventListener("click", async () => {
  await chat.startOver();
  find("ol").replaceChildren();
  box.focus();
});

const { backend, threads, reason } = chat.model;
Object.assign(find("#engine"), {
  textContent:
    backend === "wasm" ? `WebAssembly, ${threads} thread${threads > 1 ? "s" : ""}` : "WebGPU",
  title: reason,
});
box.disabled = false;
setState("idle");
box.focus();
