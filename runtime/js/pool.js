// Threads. A launch is cut into shares, each thread starts at its own, and whoever is free takes one
// that is still on offer. So a launch never waits for a sleeping worker, nor long for a slow core.
/** @import { Shared } from "./plan.js" */
import {
  CALLS,
  EPOCH,
  IS_RUNNING,
  IS_STOPPED,
  KERNEL,
  offerOf,
  PAGES,
  PoolThread,
  SCRATCH,
  SCRATCH_BYTES,
  SHARE_COUNT,
  SLEEPERS,
  statusOf,
  TASKS,
  TRAPPED,
  UNFINISHED,
} from "./helper.js";

/** In cycles: a smaller share would lose more by being handed over than it gains. */
const LEAST_SHARE_WORK = 15000;
/** In cycles: a thread gets several shares only of this size, since each stages its inputs anew. */
const SPARE_SHARE_WORK = 3000000;
const MOST_SHARES_A_THREAD = 8;
/** In cycles: how long a call may last while its kernel may still be waiting for the optimizer. */
const COLD_CALL_WORK = 1000000;
export function createControl(/** @type {number} */ threads) {
  const bytes = 4 * offerOf(threads * MOST_SHARES_A_THREAD);
  return new Int32Array(threads > 1 ? new SharedArrayBuffer(bytes) : new ArrayBuffer(bytes));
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

/** Thread 0, which launches. */
export class Pool extends PoolThread {
  /** A browser swaps in a function's optimized code only between calls, so early calls are short. */
  isCold = true;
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
}

/** Not every host can terminate a worker that sleeps. */
export function stopServing(/** @type {Int32Array} */ control) {
  Atomics.store(control, IS_STOPPED, 1);
  Atomics.add(control, EPOCH, 1);
  Atomics.notify(control, EPOCH);
}

export async function instantiate(/** @type {Shared} */ shared) {
  const pool = new Pool(shared);
  return { instance: await pool.instantiate(shared.module, pool.launch.bind(pool)), pool };
}
