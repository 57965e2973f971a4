// Threads. A launch is cut into shares, each thread starts at its own, and whoever is free takes one
// that is still on offer. So a launch never waits for a sleeping worker, nor long for a slow core.
/** @import { Exported } from "./plan.js" */

/** In cycles: a smaller share would lose more by being handed over than it gains. */
const LEAST_SHARE_WORK = 15000;
/** In cycles: a thread gets several shares only of this size, since each stages its inputs anew. */
const SPARE_SHARE_WORK = 3000000;
const MOST_SHARES_A_THREAD = 8;
/** In cycles: how long a call may last while its kernel may still be waiting for the optimizer. */
const COLD_CALL_WORK = 1000000;
/** About a millisecond. */
const SPINS = 100000;

// The words through which the threads talk. Those that are watched have a cache line each.
const LINE = 32;
const [EPOCH, IS_RUNNING, SLEEPERS] = [0, 1, 2];
const UNFINISHED = LINE;
const [KERNEL, TASKS, SHARE_COUNT, CALLS, SCRATCH, SCRATCH_BYTES, PAGES] = [
  0, 1, 2, 3, 4, 5, 6,
].map((i) => 2 * LINE + i);
const offerOf = (/** @type {number} */ share) => (3 + share) * LINE;
const statusOf = (/** @type {number} */ share) => offerOf(share) + 1;

/** A status that no kernel gives. */
const TRAPPED = -1;

export function createControl(/** @type {number} */ threads) {
  const bytes = 4 * offerOf(threads * MOST_SHARES_A_THREAD);
  return new Int32Array(threads > 1 ? new SharedArrayBuffer(bytes) : new ArrayBuffer(bytes));
}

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

function countShares(
  /** @type {number} */ threads,
  /** @type {number} */ tasks,
  /** @type {number} */ cycles,
) {
  const each = Math.floor(Math.min(cycles / SPARE_SHARE_WORK, tasks) / threads);
  if (threads > 1 && each > 1) return threads * Math.min(each, MOST_SHARES_A_THREAD);
  return Math.min(threads, tasks, Math.floor(cycles / LEAST_SHARE_WORK)) || 1;
}

/** One thread's side of the pool. Thread 0 launches, and the others serve. */
export class Pool {
  /** A browser swaps in a function's optimized code only between calls, so early calls are short. */
  isCold = true;
  pages = 0;
  thread = 0;

  /**
   * @param {Exported[]} kernels
   * @param {WebAssembly.Memory} memory
   * @param {Int32Array} control
   * @param {number} threads
   */
  constructor(kernels, memory, control, threads) {
    this.kernels = kernels;
    this.memory = memory;
    this.control = control;
    this.threads = threads;
  }

  /** Until `end`, workers expect launches. */
  begin(/** @type {number} */ scratch, /** @type {number} */ scratchBytes) {
    this.control[SCRATCH] = scratch;
    this.control[SCRATCH_BYTES] = scratchBytes;
    this.control[PAGES] = this.pages = this.memory.buffer.byteLength >>> 16;
    Atomics.store(this.control, IS_RUNNING, 1);
  }

  end() {
    Atomics.store(this.control, IS_RUNNING, 0);
  }

  /** Returns the status of the first share that failed, or 0. */
  launch(/** @type {number} */ kernel, /** @type {number} */ tasks, /** @type {number} */ work) {
    const { control } = this;
    const cycles = work >>> 0;
    const shares = countShares(this.threads, tasks, cycles);
    control[KERNEL] = kernel;
    control[TASKS] = tasks;
    control[SHARE_COUNT] = shares;
    control[CALLS] = this.isCold
      ? Math.min(Math.ceil(cycles / shares / COLD_CALL_WORK), 16) || 1
      : 1;
    if (shares > 1) this.offer(shares);
    this.runShare(0);
    this.runOffered();
    // A page's main thread may not sleep.
    while (Atomics.load(control, UNFINISHED));
    for (let share = 0; share < shares; share++) {
      const status = control[statusOf(share)];
      if (status === TRAPPED) throw new WebAssembly.RuntimeError(`kernel ${kernel} trapped`);
      if (status) return status;
    }
    return 0;
  }

  offer(/** @type {number} */ shares) {
    const { control } = this;
    Atomics.store(control, UNFINISHED, shares - 1);
    for (let share = 1; share < shares; share++) Atomics.store(control, offerOf(share), 1);
    Atomics.add(control, EPOCH, 1);
    if (Atomics.load(control, SLEEPERS)) Atomics.notify(control, EPOCH);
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

  /** Spins between the launches of a run, and sleeps between runs. Only termination ends it. */
  serve(/** @type {number} */ thread) {
    const { control } = this;
    this.thread = thread;
    for (;;) {
      const epoch = Atomics.load(control, EPOCH);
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
