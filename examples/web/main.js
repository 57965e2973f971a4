import { load } from "./digits.mjs";

const find = (/** @type {string} */ selector) =>
  /** @type {HTMLElement} */ (document.querySelector(selector));
const canvas = /** @type {HTMLCanvasElement} */ (find("canvas"));
const pen = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
Object.assign(pen, { strokeStyle: "white", lineWidth: 24, lineCap: "round" });

const rows = Array.from({ length: 10 }, (_, digit) => {
  const row = /** @type {HTMLTableElement} */ (find("table")).insertRow();
  row.insertCell().textContent = `${digit}`;
  const bar = row.insertCell().appendChild(document.createElement("progress"));
  return { row, bar, figure: row.insertCell() };
});

const model = await load();
/** @type {{ x: number, y: number }[]} */
let points = [];

function show(/** @type {number[]} */ scores) {
  const best = scores.indexOf(Math.max(...scores));
  for (const [digit, { row, bar, figure }] of rows.entries()) {
    bar.value = scores[digit] ?? 0;
    figure.textContent = `${(100 * bar.value).toFixed(1)}%`;
    row.classList.toggle("best", digit === best);
  }
  find("#answer").textContent =
    best < 0 ? "" : `That looks like ${best === 8 ? "an" : "a"} ${best}.`;
}

/** The model has learnt digits that are centred and nearly fill their square. */
function squareAroundInk() {
  const [xs, ys] = [points.map((point) => point.x), points.map((point) => point.y)];
  const [left, right, top, bottom] = [
    Math.min(...xs),
    Math.max(...xs),
    Math.min(...ys),
    Math.max(...ys),
  ];
  const side = 1.3 * (Math.max(right - left, bottom - top) + pen.lineWidth);
  return { x: (left + right - side) / 2, y: (top + bottom - side) / 2, width: side, height: side };
}

async function score() {
  const start = performance.now();
  const { probabilities } = await model.run(
    { image: canvas },
    { crop: squareAroundInk(), fit: "fill" },
  );
  find("#status").textContent = `${(performance.now() - start).toFixed(1)} ms on ${model.backend}`;
  show([...probabilities.data]);
}

function drawTo(/** @type {PointerEvent} */ event) {
  const to = { x: event.offsetX, y: event.offsetY };
  const from = event.type === "pointerdown" ? to : (points.at(-1) ?? to);
  pen.beginPath();
  pen.moveTo(from.x, from.y);
  pen.lineTo(to.x, to.y);
  pen.stroke();
  points.push(to);
  score();
}

function clear() {
  pen.clearRect(0, 0, canvas.width, canvas.height);
  points = [];
  show([]);
  find("#status").textContent = "Ready.";
}

canvas.addEventListener("pointerdown", (event) => {
  canvas.setPointerCapture(event.pointerId);
  drawTo(event);
});
canvas.addEventListener("pointermove", (event) => {
  if (canvas.hasPointerCapture(event.pointerId)) drawTo(event);
});
find("button").addEventListener("click", clear);
clear();
