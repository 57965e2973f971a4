// A model's linear memory: the module's own part, the weights, the frame, and then one run's tensors.
/** @import { Plan } from "./plan.js" */

const PAGE_BYTES = 1 << 16;
/** FLAT_MEMORY_END of ir/kernel/kernel.h. */
const MOST_PAGES = (1 << 15) - 1;
const ALIGNMENT = 64;

export function aligned(/** @type {number} */ address) {
  return Math.ceil(address / ALIGNMENT) * ALIGNMENT;
}

/** What is reserved beyond the weights, at most, before a run shows that it needs more. */
const FIRST_SPARE_BYTES = 256 << 20;

/** A run needs a memory that reaches this far. */
export class Outgrown extends RangeError {
  constructor(/** @type {number} */ end) {
    const need = `out of memory: these inputs need ${Math.ceil(end / 2 ** 20)} MiB`;
    super(
      `${need}, and ${end / PAGE_BYTES < MOST_PAGES ? "this device does not give them" : "a model can have at most 2047"}`,
    );
    this.end = end;
  }
}

/** How far a model's memory is expected to reach. */
export function usualEnd(/** @type {Plan} */ plan, /** @type {number} */ threads) {
  const { runBytes = Infinity, scratchBytes = 0, weightBytes } = plan;
  const isFixed = plan.inputs.every((port) => `${port.min}` === `${port.max}`) && !plan.keptSlots;
  const bound = runBytes + threads * scratchBytes;
  const spare = Math.max(FIRST_SPARE_BYTES, weightBytes / 2);
  return (
    plan.weightsAddress +
    weightBytes +
    (isFixed && bound < Infinity ? bound : Math.min(bound, spare))
  );
}

/**
 * Shared memory reserves its maximum at once, and a phone has little to spare. So this one can grow
 * to `wanted` bytes or, if that is refused, to less.
 */
export function createMemory(/** @type {number} */ least, /** @type {number} */ wanted) {
  const initial = Math.ceil((least + ALIGNMENT) / PAGE_BYTES);
  for (
    let spare = Math.ceil((wanted - least) / PAGE_BYTES) + 1;
    initial <= MOST_PAGES;
    spare >>= 1
  ) {
    try {
      const maximum = Math.min(initial + spare, MOST_PAGES);
      return new WebAssembly.Memory({ initial, maximum, shared: true });
    } catch (error) {
      if (!(error instanceof RangeError)) throw error;
      if (!spare) break;
    }
  }
  throw new Outgrown(least);
}

/** Makes the memory reach past `end`. */
export function growMemory(/** @type {WebAssembly.Memory} */ memory, /** @type {number} */ end) {
  const pages = Math.ceil((end + ALIGNMENT - memory.buffer.byteLength) / PAGE_BYTES);
  try {
    if (pages > 0) memory.grow(pages);
  } catch {
    throw new Outgrown(end);
  }
}

/**
 * Lays regions of these sizes end to end from `start`, and moves the contents of the old ones along.
 * @param {WebAssembly.Memory} memory
 * @param {number} start
 * @param {number[]} sizes
 * @param {{ address: number, bytes: number }[]} old
 */
export function placeRegions(memory, start, sizes, old = []) {
  let end = start;
  const regions = sizes.map((size, i) => {
    const region = { address: aligned(end), bytes: Math.max(size, old[i]?.bytes ?? 0) };
    end = region.address + region.bytes;
    return region;
  });
  growMemory(memory, end);
  // No region shrinks, so each moves up, and the last must go first.
  for (let i = old.length - 1; i >= 0; i--) {
    const { address, bytes } = old[i];
    if (regions[i].address !== address)
      new Uint8Array(memory.buffer).copyWithin(regions[i].address, address, address + bytes);
  }
  return { regions, end };
}
