// Runs with several threads wait for free cores, so that the models on a page do not fight over them.

/**
 * Each model's module has its own copy of this code, perhaps from another release, and they meet
 * here. A change to the fields needs another key.
 * @returns {{ busy: number, queue: { cores: number, start(): void }[] }}
 */
function sharedTurns() {
  const key = Symbol.for("onnxcc.turns.1");
  if (!(key in globalThis)) Reflect.set(globalThis, key, { busy: 0, queue: [] });
  return Reflect.get(globalThis, key);
}

/**
 * @template T
 * @param {number} threads
 * @param {number} allCores
 * @param {() => T | Promise<T>} work
 */
export async function takeTurn(threads, allCores, work) {
  // A small model is not held up behind a long run.
  if (threads === 1) return work();
  const turns = sharedTurns();
  const cores = Math.min(threads, allCores);
  const admit = () => {
    while (turns.queue.length && turns.busy + turns.queue[0].cores <= allCores) {
      turns.busy += turns.queue[0].cores;
      turns.queue.shift()?.start();
    }
  };
  await new Promise((resolve) => {
    turns.queue.push({ cores, start: () => resolve(undefined) });
    admit();
  });
  try {
    return await work();
  } finally {
    turns.busy -= cores;
    admit();
  }
}
