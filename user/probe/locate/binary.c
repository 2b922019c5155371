#include "probe/locate/binary.h"

#include <dwarf.h>

#include "base/file.h"
#include "probe/compile/types.h"
#include "symbol/go.h"

static void find_kernel_text(struct binary *binary)
{
    binary->text_end = UINT64_MAX;
    VEC_EACH(symbol, symbolizer_symbols(binary->symbolizer)) {
        if (symbol->name[0] != '_' || !symbol->address)
            continue;
        if (!strcmp(symbol->name, "_stext"))
            binary->text_start = symbol->address;
        else if (!strcmp(symbol->name, "_etext"))
            binary->text_end = symbol->address;
    }
}

struct binary *binary_open(struct object *object, struct kernel *kernel, bool own_symbolizer)
{
    struct binary *binary = NEW(struct binary);
    binary->object = object_hold(object);
    binary->symbolizer =
        own_symbolizer ? symbolizer_open(object, SYMBOLIZER_FULL) : symbolizer_of(object);
    binary->owns_symbolizer = own_symbolizer;
    binary->name = path_base(object->path);
    binary->arch = arch_host();
    if (object_is_kernel(object)) {
        binary->kernel = kernel;
    } else {
        const struct elf_file *file = symbolizer_program(binary->symbolizer);
        binary->arch = file ? file->arch : NULL;
    }
    if (object->kind == OBJECT_MODULE) {
        binary->module = xstrndup(object->path + 1, strcspn(object->path + 1, "]"));
        binary->name = binary->module;
    } else if (object->kind == OBJECT_KERNEL) {
        binary->name = "the kernel";
        find_kernel_text(binary);
    }
    return binary;
}

void binary_close(struct binary *binary)
{
    if (!binary)
        return;
    types_free(binary->types);
    map_clear(&binary->definitions, free);
    if (binary->eh_frame)
        dwarf_cfi_end(binary->eh_frame);
    if (binary->owns_symbolizer)
        symbolizer_close(binary->symbolizer);
    object_release(binary->object);
    free(binary->module);
    free(binary);
}

static bool in_own_section(const struct binary *binary, uint64_t address)
{
    return address >> 32 == symbolizer_file_address(binary->symbolizer, 0) >> 32;
}

bool binary_has_code(const struct binary *binary, uint64_t address)
{
    if (binary->module)
        return in_own_section(binary, address);
    if (binary->kernel)
        return address >= binary->text_start && address < binary->text_end;
    /* Dropped code is left at address 0, where the headers may share an executable segment. */
    const struct elf_file *file = symbolizer_program(binary->symbolizer);
    VEC_EACH(section, &file->sections)
        if ((section->header.sh_flags & SHF_EXECINSTR) &&
            address - section->address < section->header.sh_size)
            return true;
    VEC_EACH(segment, &file->segments)
        if (file->sections.count < 2 && (segment->flags & PF_X) &&
            address - segment->address < segment->file_size)
            return true;
    return false;
}

struct span binary_bytes(const struct binary *binary, uint64_t address)
{
    const struct elf_file *file = binary->kernel ? symbolizer_debug_file(binary->symbolizer)
                                                 : symbolizer_program(binary->symbolizer);
    return file && !binary->module ? elf_bytes_at(file, address) : (struct span){0};
}

/* Searches the table in .eh_frame_hdr, in the one encoding that linkers use. */
static bool unwind_extent(const struct binary *binary, uint64_t address, struct extent *extent)
{
    static const uint8_t usual[] = {1, DW_EH_PE_pcrel | DW_EH_PE_sdata4, DW_EH_PE_udata4,
                                    DW_EH_PE_datarel | DW_EH_PE_sdata4};
    const struct elf_file *file = binary->kernel ? NULL : symbolizer_program(binary->symbolizer);
    GElf_Phdr header;
    if (!file || !elf_program_header(file, PT_GNU_EH_FRAME, &header))
        return false;
    struct cursor table = elf_cursor(file, elf_bytes_at(file, header.p_vaddr));
    struct span head = cursor_bytes(&table, 8);
    if (table.failed || memcmp(head.data, usual, sizeof(usual)) != 0)
        return false;
    uint64_t entry = 0;
    for (uint64_t low = 0, high = cursor_u32(&table); low < high;) {
        uint64_t middle = low + (high - low) / 2;
        cursor_seek(&table, 12 + middle * 8);
        uint64_t start = header.p_vaddr + (uint64_t)cursor_int(&table, 4);
        if (start > address) {
            high = middle;
            continue;
        }
        low = middle + 1;
        extent->start = start;
        entry = header.p_vaddr + (uint64_t)cursor_int(&table, 4);
    }
    if (!entry || table.failed)
        return false;
    struct cursor record = elf_cursor(file, elf_bytes_at(file, entry + 8));
    uint64_t start = entry + 8 + (uint64_t)cursor_int(&record, 4);
    extent->end = start + cursor_u32(&record);
    return !record.failed && start == extent->start && address < extent->end;
}

bool binary_extent(const struct binary *binary, uint64_t address, struct extent *extent)
{
    const struct symbol *symbol = symbols_at(symbolizer_symbols(binary->symbolizer), address);
    const struct go_table *table = binary->kernel ? NULL : symbolizer_go_table(binary->symbolizer);
    struct go_function function;
    if (symbol && symbol->size && symbol->kind != SYMBOL_DATA)
        *extent = (struct extent){symbol->address, symbol->address + symbol->size};
    else if (table && go_function_at(table, address, &function))
        *extent = (struct extent){function.start, function.end};
    else
        return unwind_extent(binary, address, extent);
    return true;
}

const struct symbol *binary_symbol(const struct binary *binary, const char *name,
                                   enum symbol_kind kind)
{
    VEC_EACH(symbol, symbolizer_symbols(binary->symbolizer))
        if (symbol->kind == kind && !strcmp(symbol->name, name))
            return symbol;
    return NULL;
}

bool binary_runtime_address(const struct binary *binary, uint64_t address, uint64_t *runtime)
{
    if (kernel_hides_addresses(binary->kernel))
        return false;
    if (!binary->module || in_own_section(binary, address)) {
        *runtime = kernel_runtime_address(binary->object,
                                          symbolizer_frame_address(binary->symbolizer, address));
        return true;
    }
    const struct elf_file *file = symbolizer_debug_file(binary->symbolizer);
    if (!file || address >> 32 >= file->sections.count)
        return false;
    SCOPED(objects) struct objects sections = {0};
    kernel_modules(binary->kernel, &sections);
    VEC_EACH(section, &sections) {
        if (!strcmp((*section)->path, binary->object->path) &&
            !strcmp((*section)->section, file->sections.items[address >> 32].name)) {
            *runtime = kernel_runtime_address(*section, (uint32_t)address);
            return true;
        }
    }
    return false;
}

Dwarf_Frame *binary_frame(struct binary *binary, uint64_t address)
{
    const struct elf_file *file = binary->kernel ? NULL : symbolizer_program(binary->symbolizer);
    if (file && !binary->eh_frame)
        binary->eh_frame = dwarf_getcfi_elf(file->handle);
    Dwarf_Frame *frame = NULL;
    if (binary->eh_frame && !dwarf_cfi_addrframe(binary->eh_frame, address, &frame))
        return frame;
    struct units *units = symbolizer_units(binary->symbolizer);
    Dwarf_CFI *rules = units ? dwarf_getcfi(units_dwarf(units)) : NULL;
    return rules && !dwarf_cfi_addrframe(rules, address, &frame) ? frame : NULL;
}

bool binary_cfa(struct binary *binary, uint64_t address, unsigned *base, int64_t *offset)
{
    SCOPED(heap) Dwarf_Frame *frame = binary_frame(binary, address);
    Dwarf_Op *ops;
    size_t count;
    if (!frame || dwarf_frame_cfa(frame, &ops, &count) || count != 1 || ops->atom != DW_OP_bregx)
        return false;
    *base = (unsigned)ops->number;
    *offset = (int64_t)ops->number2;
    return true;
}
