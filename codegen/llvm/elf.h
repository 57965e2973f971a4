/* The little that the compiler reads and writes of ELF itself, in either class, little-endian. */
#pragma once

#include "support/file.h"

#include <stdint.h>

/* Points the header of an object's section at other bytes. False if it has no such section. */
bool elf_place_section(unsigned char *object, const char *name, uint64_t offset, uint64_t size);
/* The same for a library's section and its segment. False unless that is the last, and its alone.
 */
bool elf_place_last_segment(unsigned char *library, const char *name, uint64_t offset,
                            uint64_t size);
/* Whether the object uses a symbol that starts with `prefix`, and does not define it. */
bool elf_imports(const unsigned char *object, const char *prefix);
/* A shared library for the object's machine, which has a SONAME and nothing else. */
Bytes elf_empty_library(const unsigned char *object, const char *soname, Arena *arena);
