/* libonnxcc: the functions of onnxcc.h as exported symbols, for languages that cannot include it.
 */
#if defined(_WIN32)
#define ONNXCC_API __declspec(dllexport)
#else
#define ONNXCC_API __attribute__((visibility("default")))
#endif

#include "onnxcc.h"
