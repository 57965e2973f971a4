// Nothing but multiply-adds, in chains that do not wait for one another. pack.py has the sizes.
#version 450
layout(local_size_x = THREADS) in;
layout(binding = 0) buffer Sink { vec4 sink[]; };

void main() {
    vec4 scale = sink[0] + 0.5, a = vec4(gl_GlobalInvocationID.x) + vec4(0, 1, 2, 3);
    vec4 b = a + 4, c = a + 8, d = a + 12;
#define ROUND a = fma(a, scale, scale); b = fma(b, scale, scale); \
              c = fma(c, scale, scale); d = fma(d, scale, scale);
    for (int done = 0; done < MULTIPLY_ADDS; done += 8 * 16) {
        ROUND ROUND ROUND ROUND ROUND ROUND ROUND ROUND
    }
    if (dot(a + b, c + d) < 0)
        sink[1] = a;
}
