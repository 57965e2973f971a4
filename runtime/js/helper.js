// What every thread of a pool does. A helper runs this file alone, so it imports nothing.
/** @import { Exported, Shared } from "./plan.js" */

/** About a millisecond. */
const SPINS = 100000;

// The words through which the threads talk. Those that are watched have a cache line each.
const LINE = 32;
export const [EPOCH, IS_RUNNING, SLEEPERS, IS_STOPPED] = [0, 1, 2, 3];
export const UNFINISHED = LINE;
export const [KERNEL, TASKS, SHARE_COUNT, CALLS, SCRATCH, SCRATCH_BYTES, PAGES] = [
  0, 1, 2, 3, 4, 5, 6,
].map((i) => 2 * LINE + i);
export const offerOf = (/** @type {number} */ share) => (3 + share) * LINE;
export const statusOf = (/** @type {number} */ share) => offerOf(share) + 1;

/** A status that no kernel gives. */
export const TRAPPED = -1;

/** The exports named PREFIX0, PREFIX1 and so on. */
export function exportsOf(
  /** @type {WebAssembly.Instance} */ instance,
  /** @type {string} */ prefix,
) {
  const functions = [];
  while (prefix + functions.length in instance.exports)
    functions.push(instance.exports[prefix + functions.length]);
  return /** @type {Exported[]} */ (functions);
}

export class PoolThread {
  pages = 0;
  thread = 0;
  /** @type {Exported[]} */
  kernels = [];

  constructor(/** @type {Shared} */ { memory, control, threads }) {
    this.memory = memory;
    this.control = control;
    this.threads = threads;
  }

  async instantiate(/** @type {WebAssembly.Module} */ module, /** @type {Exported} */ launch) {
    const instance = await WebAssembly.instantiate(module, {
      env: { memory: this.memory, launch },
    });
    this.kernels = exportsOf(instance, "kernel");
    return instance;
  }

  runShare(/** @type {number} */ share) {
    const { control } = this;
    const kernel = this.kernels[control[KERNEL]];
    const scratch = control[SCRATCH] + this.thread * control[SCRATCH_BYTES];
    const calls = control[CALLS];
    const [tasks, parts] = [control[TASKS], control[SHARE_COUNT] * calls];
    let status = 0;
    try {
      // Growing by nothing tells this thread's code what another thread has added.
      if (this.pages !== control[PAGES]) this.pages = this.memory.grow(0);
      for (let part = share * calls; part < (share + 1) * calls && !status; part++) {
        const begin = Math.floor((tasks * part) / parts);
        const end = Math.floor((tasks * (part + 1)) / parts);
        if (begin < end) status = kernel(begin, end, scratch);
      }
    } catch {
      status = TRAPPED;
    }
    control[statusOf(share)] = status;
  }

  /** Goes once round the shares. A stale count is harmless, since thread 0 takes all that is left. */
  runOffered() {
    const shares = this.control[SHARE_COUNT];
    const first = this.thread * Math.ceil(shares / this.threads);
    for (let step = 0; step < shares; step++) {
      const share = (first + step) % shares;
      if (Atomics.compareExchange(this.control, offerOf(share), 1, 0) === 0) continue;
      this.runShare(share);
      Atomics.sub(this.control, UNFINISHED, 1);
    }
  }

  /** Spins between the launches of a run, and sleeps between runs. */
  serve(/** @type {number} */ thread) {
    const { control } = this;
    this.thread = thread;
    for (;;) {
      const epoch = Atomics.load(control, EPOCH);
      if (Atomics.load(control, IS_STOPPED)) return;
      this.runOffered();
      let spins = SPINS;
      while (Atomics.load(control, EPOCH) === epoch && control[IS_RUNNING] && spins > 0) spins--;
      if (Atomics.load(control, EPOCH) !== epoch) continue;
      Atomics.add(control, SLEEPERS, 1);
      Atomics.wait(control, EPOCH, epoch);
      Atomics.sub(control, SLEEPERS, 1);
    }
  }
}

/** Makes this worker one of a pool's threads. */
export async function joinPool(
  /** @type {{ serve: Shared, thread: number }} */ { serve, thread },
  /** @type {MessagePort} */ port,
) {
  try {
    const own = new PoolThread(serve);
    await own.instantiate(serve.module, () => 0);
    port.postMessage({});
    own.serve(thread);
  } catch (error) {
    port.postMessage({ error });
  }
}
