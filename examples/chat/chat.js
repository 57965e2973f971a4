// A conversation with SmolLM2, whose cache stays inside the compiled model.
import { Tokenizer } from "./node_modules/@huggingface/tokenizers/dist/tokenizers.min.mjs";

const SYSTEM = "<|im_start|>system\nYou are a helpful AI assistant named SmolLM.<|im_end|>";
const turnOf = (/** @type {string} */ message) =>
  `\n<|im_start|>user\n${message}<|im_end|>\n<|im_start|>assistant\n`;
const LONGEST_REPLY = 256;

const rowOf = (/** @type {number[]} */ numbers) => ({
  data: BigInt64Array.from(numbers, BigInt),
  dims: [1, numbers.length],
});

/** @param {(progress: { loaded: number, total: number }) => void} onProgress */
export async function startChat(onProgress) {
  const { load } = await import("./smollm/chat.mjs");
  const [model, vocabulary] = await Promise.all([
    load({ worker: true, onProgress }),
    fetch("smollm/tokenizer.json").then((response) => response.json()),
  ]);
  const tokenizer = new Tokenizer(vocabulary, { clean_up_tokenization_spaces: false });
  const [endOfTurn] = tokenizer.encode("<|im_end|>").ids;
  let length = 0;

  /** Adds tokens to the model's cache, and gives the likeliest next one. */
  async function feed(/** @type {number[]} */ ids) {
    const offered = {
      input_ids: rowOf(ids),
      attention_mask: rowOf(Array(length + ids.length).fill(1)),
      position_ids: rowOf(ids.map((_, i) => length + i)),
    };
    const inputs = Object.fromEntries(model.inputs.map(({ name }) => [name, offered[name]]));
    const { data } = (await model.run(inputs)).logits;
    length += ids.length;
    return data.reduce((best, logit, token) => (logit > data[best] ? token : best), 0);
  }

  await feed(tokenizer.encode(SYSTEM).ids);
  const systemLength = length;
  return {
    model,

    /** Gives the reply so far after each token. */
    async *reply(/** @type {string} */ message, /** @type {AbortSignal} */ signal) {
      const ids = [];
      let token = await feed(tokenizer.encode(turnOf(message)).ids);
      while (token !== endOfTurn && ids.length < LONGEST_REPLY && !signal.aborted) {
        ids.push(token);
        // A character may take several tokens, and decodes as U+FFFD until it has them all.
        yield tokenizer.decode(ids).replace(/\uFFFD+$/, "");
        token = await feed([token]);
      }
      await feed([endOfTurn]);
    },

    /** The system prompt stays in the cache. */
    async startOver() {
      await model.truncate(systemLength);
      length = systemLength;
    },
  };
}
