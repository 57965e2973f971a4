#include "codegen/llvm/elf.h"

#include <elf.h>
#include <string.h>

/* A field of an ELF structure, whose place and width depend on the file's class. */
typedef struct Field {
    size_t offset, size;
} Field;

#define FIELD_OF(Struct, member) ((Field){offsetof(Struct, member), sizeof((Struct *)0)->member})
#define ELF_FIELD(elf, Struct, member)                                \
    ((elf)[EI_CLASS] == ELFCLASS64 ? FIELD_OF(Elf64_##Struct, member) \
                                   : FIELD_OF(Elf32_##Struct, member))
#define ELF_SIZE(elf, Struct) \
    ((elf)[EI_CLASS] == ELFCLASS64 ? sizeof(Elf64_##Struct) : sizeof(Elf32_##Struct))

/* Of the structure at the offset `at` in the file. */
#define GET(elf, at, Struct, member) field_get((elf) + (at), ELF_FIELD(elf, Struct, member))
#define SET(elf, at, Struct, member, value) \
    field_set((elf) + (at), ELF_FIELD(elf, Struct, member), value)

static uint64_t field_get(const unsigned char *structure, Field field)
{
    uint64_t value = 0;
    for (size_t i = 0; i < field.size; i++)
        value |= (uint64_t)structure[field.offset + i] << 8 * i;
    return value;
}

static void field_set(unsigned char *structure, Field field, uint64_t value)
{
    for (size_t i = 0; i < field.size; i++)
        structure[field.offset + i] = (unsigned char)(value >> 8 * i);
}

static uint64_t section_header(const unsigned char *elf, uint64_t number)
{
    return GET(elf, 0, Ehdr, e_shoff) + number * ELF_SIZE(elf, Shdr);
}

static const char *string_table(const unsigned char *elf, uint64_t number)
{
    return (const char *)elf + GET(elf, section_header(elf, number), Shdr, sh_offset);
}

/* The offset of the section's header, or 0. */
static uint64_t find_section(const unsigned char *elf, const char *name)
{
    const char *names = string_table(elf, GET(elf, 0, Ehdr, e_shstrndx));
    for (uint64_t i = 0; i < GET(elf, 0, Ehdr, e_shnum); i++)
        if (strcmp(names + GET(elf, section_header(elf, i), Shdr, sh_name), name) == 0)
            return section_header(elf, i);
    return 0;
}

bool elf_place_section(unsigned char *object, const char *name, uint64_t offset, uint64_t size)
{
    uint64_t header = find_section(object, name);
    if (!header)
        return false;
    SET(object, header, Shdr, sh_offset, offset);
    SET(object, header, Shdr, sh_size, size);
    return true;
}

bool elf_place_last_segment(unsigned char *library, const char *name, uint64_t offset,
                            uint64_t size)
{
    uint64_t section = find_section(library, name), last = 0;
    for (uint64_t i = 0; i < GET(library, 0, Ehdr, e_phnum); i++) {
        uint64_t header = GET(library, 0, Ehdr, e_phoff) + i * ELF_SIZE(library, Phdr);
        last = GET(library, header, Phdr, p_type) == PT_LOAD ? header : last;
    }
    if (!section || GET(library, last, Phdr, p_vaddr) != GET(library, section, Shdr, sh_addr) ||
        GET(library, last, Phdr, p_memsz) != GET(library, section, Shdr, sh_size))
        return false;
    SET(library, last, Phdr, p_offset, offset);
    SET(library, last, Phdr, p_filesz, size);
    SET(library, last, Phdr, p_memsz, size);
    return elf_place_section(library, name, offset, size);
}

bool elf_imports(const unsigned char *object, const char *prefix)
{
    uint64_t table = find_section(object, ".symtab");
    const char *names = string_table(object, GET(object, table, Shdr, sh_link));
    uint64_t first = GET(object, table, Shdr, sh_offset);
    uint64_t end = first + GET(object, table, Shdr, sh_size);
    for (uint64_t symbol = first; symbol < end; symbol += ELF_SIZE(object, Sym))
        if (GET(object, symbol, Sym, st_shndx) == SHN_UNDEF &&
            strncmp(names + GET(object, symbol, Sym, st_name), prefix, strlen(prefix)) == 0)
            return true;
    return false;
}

/* The sections of an empty library. Its one string table names the sections too. */
enum { DYNSYM = 1, DYNAMIC, DYNSTR, SECTION_COUNT };

typedef struct Section {
    const char *name;
    uint64_t type, entry_size, size, offset;
} Section;

static uint64_t add_string(Text *table, const char *string)
{
    size_t start = table->length;
    text_append(table, string, strlen(string) + 1);
    return start;
}

static void put_section_header(unsigned char *elf, int number, Section section, uint64_t name)
{
    uint64_t header = section_header(elf, number);
    SET(elf, header, Shdr, sh_name, name);
    SET(elf, header, Shdr, sh_type, section.type);
    SET(elf, header, Shdr, sh_offset, section.offset);
    SET(elf, header, Shdr, sh_size, section.size);
    SET(elf, header, Shdr, sh_entsize, section.entry_size);
    SET(elf, header, Shdr, sh_link, number == DYNSTR ? 0 : DYNSTR);
    SET(elf, header, Shdr, sh_info, number == DYNSYM); /* The count of local symbols */
}

Bytes elf_empty_library(const unsigned char *object, const char *soname, Arena *arena)
{
    size_t symbol = ELF_SIZE(object, Sym), entry = ELF_SIZE(object, Dyn);
    Section sections[SECTION_COUNT] = {
        [DYNSYM] = {".dynsym", SHT_DYNSYM, symbol, symbol},      /* The null symbol */
        [DYNAMIC] = {".dynamic", SHT_DYNAMIC, entry, 2 * entry}, /* DT_SONAME and DT_NULL */
        [DYNSTR] = {".dynstr", SHT_STRTAB},
    };
    Text strings = {.arena = arena};
    uint64_t names[SECTION_COUNT];
    for (int i = 0; i < SECTION_COUNT; i++)
        names[i] = add_string(&strings, i ? sections[i].name : "");
    uint64_t own_name = add_string(&strings, soname);
    sections[DYNSTR].size = strings.length;

    size_t size = ELF_SIZE(object, Ehdr) + SECTION_COUNT * ELF_SIZE(object, Shdr);
    for (int i = DYNSYM; i < SECTION_COUNT; i++) {
        sections[i].offset = size;
        size += sections[i].size;
    }
    unsigned char *elf = ARENA_ARRAY(arena, unsigned char, size);
    memcpy(elf, object, ELF_SIZE(object, Ehdr));
    SET(elf, 0, Ehdr, e_type, ET_DYN);
    SET(elf, 0, Ehdr, e_shoff, ELF_SIZE(elf, Ehdr));
    SET(elf, 0, Ehdr, e_shnum, SECTION_COUNT);
    SET(elf, 0, Ehdr, e_shstrndx, DYNSTR);
    for (int i = DYNSYM; i < SECTION_COUNT; i++)
        put_section_header(elf, i, sections[i], names[i]);
    SET(elf, sections[DYNAMIC].offset, Dyn, d_tag, DT_SONAME);
    SET(elf, sections[DYNAMIC].offset, Dyn, d_un, own_name);
    memcpy(elf + sections[DYNSTR].offset, strings.bytes, strings.length);
    return (Bytes){elf, size};
}
