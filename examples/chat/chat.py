"""python chat.py LIBRARY.so TOKENIZER.json: a chat with SmolLM2. An empty line starts a new one."""

import sys
from collections.abc import Iterator

import numpy as np
from tokenizers import Tokenizer

import onnxcc

SYSTEM = "<|im_start|>system\nYou are a helpful AI assistant named SmolLM.<|im_end|>"
TURN = "\n<|im_start|>user\n{}<|im_end|>\n<|im_start|>assistant\n"
LONGEST_REPLY = 256


class Chat:
    def __init__(self, library: str, tokenizer: str) -> None:
        self.session = onnxcc.load(library)
        self.tokenizer = Tokenizer.from_file(tokenizer).compile()
        (self.end_of_turn,) = self.tokenizer.encode("<|im_end|>").ids
        self.length = 0
        self.feed(self.tokenizer.encode(SYSTEM).ids)
        self.system_length = self.length

    def feed(self, ids: list[int]) -> int:
        """Adds tokens to the session's cache, and gives the likeliest next one."""
        end = self.length + len(ids)
        offered = {
            "input_ids": np.array([ids], np.int64),
            "attention_mask": np.ones((1, end), np.int64),
            "position_ids": np.arange(self.length, end)[None],
        }
        feeds = {port.name: offered[port.name] for port in self.session.get_inputs()}
        (logits,) = self.session.run(None, feeds)
        self.length = end
        return int(logits[0, -1].argmax())

    def reply(self, message: str) -> Iterator[str]:
        pieces = self.tokenizer.decode_stream()
        token = self.feed(self.tokenizer.encode(TURN.format(message)).ids)
        for _ in range(LONGEST_REPLY):
            if token == self.end_of_turn:
                break
            yield pieces.step(token) or ""  # A character may take several tokens.
            token = self.feed([token])
        self.feed([self.end_of_turn])

    def start_over(self) -> None:
        """The system prompt stays in the cache."""
        self.session.truncate(self.system_length)
        self.length = self.system_length


def main(library: str, tokenizer: str) -> None:
    chat = Chat(library, tokenizer)
    print("> ", end="", flush=True)
    for line in sys.stdin:
        if line.strip():
            for piece in chat.reply(line.strip()):
                print(piece, end="", flush=True)
        else:
            chat.start_over()
        print("\n> ", end="", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
