/* The files that people mistake for ONNX models. */
#include "frontend/file/proto.h"

#include <ctype.h>
#include <string.h>

typedef struct Signature {
    size_t offset;
    const char *magic;
    const char *description;
} Signature;

static const Signature signatures[] = {
    {0, "version https://git-lfs", "it is a Git LFS pointer; fetch the file with `git lfs pull`"},
    {0, "/annex/objects/", "it is a git-annex pointer; fetch the file with `git annex get`"},
    {0, "\x1f\x8b", "it is compressed with gzip; unpack it first"},
    {0, "\3757zXZ", "it is compressed with xz; unpack it first"},
    {0, "\x28\xb5\x2f\xfd", "it is compressed with zstd; unpack it first"},
    {0, "BZh", "it is compressed with bzip2; unpack it first"},
    {257, "ustar", "it is a tar archive; unpack it first"},
    {0, "PK\3\4",
     "it is a zip archive, perhaps a PyTorch checkpoint; unpack it, or export the model with "
     "torch.onnx.export"},
    {0, "\x80\x02", "it is a Python pickle; export the model that it holds to ONNX"},
    {0, "\x80\x04", "it is a Python pickle; export the model that it holds to ONNX"},
    {4, "TFL3", "it is a TensorFlow Lite model; convert it with tf2onnx"},
    {4, "ORTM", "it is in ONNX Runtime's .ort format; use the .onnx file that it was made from"},
    {0, "\x89HDF", "it is an HDF5 file, perhaps a Keras model; convert it with tf2onnx"},
    {0, "GGUF", "it is a GGUF file; use an ONNX export of the model"},
    {8, "{\"", "it looks like safetensors, which holds only weights; use an ONNX export"},
    {0, "\x93NUMPY", "it is a NumPy array"},
    {0, "\177ELF", "it is a compiled program or library"},
};

static bool has_at(Bytes bytes, size_t offset, const char *magic)
{
    size_t length = strlen(magic);
    return bytes.size >= offset + length && memcmp(bytes.data + offset, magic, length) == 0;
}

static const char *describe_text(Bytes bytes)
{
    enum { SAMPLE = 256 };
    size_t size = bytes.size < SAMPLE ? bytes.size : SAMPLE, first = 0;
    for (size_t i = 0; i < size; i++)
        if (iscntrl(bytes.data[i]) && !isspace(bytes.data[i]))
            return NULL;
    while (first < size && isspace(bytes.data[first]))
        first++;
    if (has_at(bytes, first, "<!") || has_at(bytes, first, "<html"))
        return "it is an HTML page; download the file itself, not the page that shows it";
    return "it is text, and onnxcc reads ONNX's binary format";
}

const char *describe_foreign_file(Bytes bytes)
{
    if (bytes.size == 0)
        return "the file is empty";
    for (int i = 0; i < COUNT_OF(signatures); i++)
        if (has_at(bytes, signatures[i].offset, signatures[i].magic))
            return signatures[i].description;
    return describe_text(bytes);
}
