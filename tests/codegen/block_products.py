"""Products by weights in blocks, whose sums are exact in f32 in any order."""

import ml_dtypes
import numpy as np

from tests.harness import make_model
from tests.operators.microsoft import packed, uniform

DEPTH = 192
# bits, block size, columns, whether there are zero points, accuracy_level
FORMS = [
    (4, 32, 48, False, 4),
    (4, 16, 21, True, 4),
    (8, 64, 40, True, 4),
    (2, 128, 16, False, 4),
    (4, 32, 70, False, 0),
    (8, 16, 16, True, 0),
    (2, 64, 9, True, 0),
]


def activations(rows):
    """Each 16 hold 127 times their row's scale, so rounding to 8 bits changes nothing."""
    x = uniform(255, rows, DEPTH, dtype=np.float32) - 127
    x[:, 5::16] = 127
    x[:1, :64] = 127
    return x * np.float32(2) ** (np.arange(rows, dtype=np.float32)[:, None] % 5 - 2)


class BlockProducts:
    def __init__(self):
        self.nodes, self.constants, self.weights = [], {}, []
        for form in FORMS:
            self.add_nbits(*form)
        self.add_dequantized(ml_dtypes.int4, block_size=32, axis=0)
        self.add_dequantized(ml_dtypes.uint4, block_size=16, axis=1)
        self.add_dequantized(np.int8, axis=1)

    def name(self, **constants):
        names = [f"{key}{len(self.nodes)}" for key in constants]
        self.constants |= dict(zip(names, constants.values(), strict=True))
        return ", ".join(names)

    def add_nbits(self, bits, size, columns, has_zeros, level):
        blocks = -(-DEPTH // size)
        w, zeros = uniform(2**bits, columns, blocks, size), uniform(2**bits, columns, blocks)
        w[0] = 2**bits - 1  # With the first row of the activations, the largest sums.
        scales = uniform(2, columns, blocks, seed=1, dtype=np.float32) * 3 - 1
        zeros = zeros if has_zeros else np.full_like(zeros, 2 ** (bits - 1))
        given = {"z": packed(zeros, bits)} if has_zeros else {}
        operands = self.name(w=packed(w, bits), s=scales, **given)
        sizes = f"K={DEPTH}, N={columns}, bits={bits}, block_size={size}, accuracy_level={level}"
        self.nodes.append(f"y# = com.microsoft.MatMulNBits<{sizes}>(x#, {operands})")
        real = (np.float32(w) - zeros[..., None]) * scales[..., None]
        self.weights.append(real.reshape(columns, -1)[:, :DEPTH].T)

    def add_dequantized(self, dtype, axis, block_size=0):
        """Blocks along axis 1 are those of a table that a Gemm transposes."""
        columns, limits = 400, ml_dtypes.iinfo(dtype)
        w = uniform(limits.max - limits.min + 1, DEPTH, columns, dtype=np.int32) + limits.min
        blocks = DEPTH // (block_size or DEPTH)
        scales = uniform(2, blocks, columns, dtype=np.float32) + 1
        zeros = w[:blocks]
        self.weights.append(np.float32(w - zeros.repeat(DEPTH // blocks, 0)))
        self.weights[-1] *= scales.repeat(DEPTH // blocks, 0)
        is_transposed = bool(block_size and axis)
        if is_transposed:
            w, scales, zeros = w.T, scales.T, zeros.T
        if not block_size:
            scales, zeros = scales[0], zeros[0]
        operands = self.name(w=w.astype(dtype), s=scales, z=zeros.astype(dtype))
        self.nodes.append(
            f"d# = DequantizeLinear<axis={axis}, block_size={block_size}>({operands})"
            f" y# = Gemm<transB={int(is_transposed)}>(x#, d#)"
        )

    def model(self, rows):
        """Node i takes rows[i] rows: a number, or a label."""
        shapes = list(enumerate(zip(rows, self.weights, strict=True)))
        inputs = ", ".join(f"float[{m}, {DEPTH}] x{i}" for i, (m, _) in shapes)
        outputs = ", ".join(f"float[{m}, {w.shape[1]}] y{i}" for i, (m, w) in shapes)
        nodes = "\n".join(node.replace("#", str(i)) for i, node in enumerate(self.nodes))
        return make_model(f"({inputs}) => ({outputs}) {{ {nodes} }}", constants=self.constants)

    def data(self, rows):
        inputs = [activations(m) for m in rows]
        return inputs, [x @ w + np.float32(0) for x, w in zip(inputs, self.weights, strict=True)]
