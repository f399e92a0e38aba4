#include "util/os/elf_file.h"

#include <fcntl.h>
#include <limits.h>
#include <link.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

#include "util/alloc.h"
#include "util/hex.h"

enum {
    MOST_SEGMENTS = 32,
    MOST_TAGS = 256,
    MOST_VERSIONS = 1024,
    MOST_NAME_BYTES = 16 << 10,
    MOST_IMPORT_BYTES = 128 << 10
};

/* A list of versions, or the names that it points to, would else cost a system call for each. */
struct read_ahead {
    size_t address, size;
    char bytes[2 * PATH_MAX];
};

struct elf_file {
    int fd;
    size_t start; /* where it begins, if it lies within another file */
    bool is_elf;
    ElfW(Ehdr) header;
    int machine;
    ElfW(Phdr) segments[MOST_SEGMENTS];
    int segment_count; /* 0 for another word size */
    ElfW(Dyn) tags[MOST_TAGS];
    struct read_ahead names, versions;
};

static const ElfW(Phdr) * find_segment(const struct elf_file *file, unsigned type)
{
    for (int i = 0; i < file->segment_count; i++)
        if (file->segments[i].p_type == type)
            return &file->segments[i];
    return NULL;
}

static ssize_t read_file(const struct elf_file *file, size_t offset, void *bytes, size_t size)
{
    return pread(file->fd, bytes, size, (off_t)(file->start + offset));
}

/* What cannot be read stays zero. */
static void open_elf_at(struct elf_file *file, const char *path, size_t start)
{
    ElfW(Ehdr) header;

    *file = (struct elf_file){.fd = open(path, O_RDONLY | O_CLOEXEC), .start = start};
    file->is_elf = file->fd >= 0 && read_file(file, 0, &header, sizeof header) == sizeof header &&
                   memcmp(header.e_ident, ELFMAG, SELFMAG) == 0;
    if (!file->is_elf || header.e_phentsize != sizeof(ElfW(Phdr)) ||
        read_file(file, header.e_phoff, file->segments, sizeof file->segments) <= 0)
        return;
    file->header = header;
    file->machine = header.e_machine;
    file->segment_count = header.e_phnum < MOST_SEGMENTS ? header.e_phnum : MOST_SEGMENTS;
    const ElfW(Phdr) *dynamic = find_segment(file, PT_DYNAMIC);

    if (dynamic && read_file(file, dynamic->p_offset, file->tags, sizeof file->tags) < 0)
        file->tags[0].d_tag = DT_NULL;
}

static void open_elf(struct elf_file *file, const char *path)
{
    open_elf_at(file, path, 0);
}

static void close_elf(struct elf_file *file)
{
    if (file->fd >= 0)
        close(file->fd);
}

/* 0 if there is no such tag. */
static size_t tag_value(const struct elf_file *file, long tag)
{
    for (int i = 0; i < MOST_TAGS && file->tags[i].d_tag != DT_NULL; i++)
        if (file->tags[i].d_tag == tag)
            return file->tags[i].d_un.d_val;
    return 0;
}

/* Reads what would be loaded at `address`. Returns how many bytes, or -1. */
static ssize_t read_at(const struct elf_file *file, size_t address, void *bytes, size_t size)
{
    for (const ElfW(Phdr) *at = file->segments; at < file->segments + file->segment_count; at++)
        if (at->p_type == PT_LOAD && address - at->p_vaddr < at->p_filesz)
            return read_file(file, at->p_offset + address - at->p_vaddr, bytes, size);
    return -1;
}

/* Returns how many bytes from `address` on are at `*start`: all that the file has, or at least
 * `wanted`, which is at most PATH_MAX. */
static size_t read_near(const struct elf_file *file, struct read_ahead *ahead, size_t address,
                        size_t wanted, const char **start)
{
    size_t skipped = address - ahead->address;

    if (skipped >= ahead->size ||
        (ahead->size == sizeof ahead->bytes && ahead->size - skipped < wanted)) {
        ssize_t size = read_at(file, address, ahead->bytes, sizeof ahead->bytes);

        ahead->address = address;
        ahead->size = (size_t)MAX(size, 0);
        skipped = 0;
    }
    *start = ahead->bytes + skipped;
    return ahead->size - skipped;
}

static bool read_version_entry(struct elf_file *file, size_t address, void *entry, size_t size)
{
    const char *start;
    bool is_whole = read_near(file, &file->versions, address, size, &start) >= size;

    if (is_whole)
        memcpy(entry, start, size);
    return is_whole;
}

/* One of the names of its libraries and symbols. The caller frees it. */
static char *read_name(struct elf_file *file, size_t offset)
{
    const char *name;
    size_t size =
        read_near(file, &file->names, tag_value(file, DT_STRTAB) + offset, PATH_MAX, &name);

    return xstrndup(name, MIN(size, PATH_MAX));
}

static bool may_run_other_code(const char *name)
{
    static const char *const signs[] = {"exec", "posix_spawn", "system", "popen", "dlopen"};

    for (int i = 0; i < COUNT_OF(signs); i++)
        if (strstr(name, signs[i]))
            return true;
    return strstr(name, ".so") && !starts_with(name, "libc.so");
}

bool elf_is_self_contained(const char *path)
{
    struct elf_file file;
    char names[MOST_NAME_BYTES];

    open_elf(&file, path);
    size_t wanted = tag_value(&file, DT_STRSZ);
    ssize_t size =
        wanted < sizeof names ? read_at(&file, tag_value(&file, DT_STRTAB), names, wanted) : -1;

    /* The loader finds these wherever the table is said to end. */
    for (int i = 0; size > 0 && i < MOST_TAGS && file.tags[i].d_tag != DT_NULL; i++) {
        CLEANUP_FREE char *name =
            file.tags[i].d_tag == DT_NEEDED ? read_name(&file, file.tags[i].d_un.d_val) : NULL;

        size = name && may_run_other_code(name) ? -1 : size;
    }
    close_elf(&file);
    if (size <= 0)
        return false;
    names[size] = '\0';
    for (const char *name = names; name < names + size; name += strlen(name) + 1)
        if (may_run_other_code(name))
            return false;
    return true;
}

const char *elf_preload_obstacle(const char *path)
{
    struct elf_file file;
    struct stat status;

    open_elf(&file, path);
    close_elf(&file);
    if (!file.is_elf || stat(path, &status) < 0)
        return NULL;
    if (file.segment_count == 0)
        return "built for another word size";
    /* The loader itself has no interpreter either, but it has a name. */
    if (!find_segment(&file, PT_INTERP) && !tag_value(&file, DT_SONAME))
        return "linked statically";
    if (((status.st_mode & S_ISUID) && status.st_uid != getuid()) ||
        ((status.st_mode & S_ISGID) && status.st_gid != getgid()))
        return "setuid or setgid";
    return NULL;
}

static void note_version(struct elf_links *links, const char *library, const char *version)
{
    static const char stem[] = "GLIBC_2.";

    if (starts_with(version, stem))
        links->glibc = MAX(links->glibc, (int)strtol(version + strlen(stem), NULL, 10));
    else if (strcmp(version, "GLIBC_ABI_DT_RELR") == 0)
        links->glibc = MAX(links->glibc, 36);
    else
        strv_take(&links->versions, xasprintf("%s %s", library, version));
}

/* `left` is for all libraries together, since a damaged file's lists may loop or overlap. */
static void read_versions_of(struct elf_file *file, size_t address, const ElfW(Verneed) * library,
                             struct elf_links *links, int *left)
{
    CLEANUP_FREE char *name = read_name(file, library->vn_file);
    ElfW(Vernaux) version;

    for (int i = 0; i < library->vn_cnt && (*left)-- > 0 &&
                    read_version_entry(file, address, &version, sizeof version);
         i++) {
        CLEANUP_FREE char *text = read_name(file, version.vna_name);

        note_version(links, name, text);
        address += version.vna_next;
    }
}

static void read_versions(struct elf_file *file, struct elf_links *links)
{
    size_t address = tag_value(file, DT_VERNEED),
           count = MIN(tag_value(file, DT_VERNEEDNUM), MOST_VERSIONS);
    ElfW(Verneed) library;
    int left = MOST_VERSIONS;

    for (; count-- > 0 && read_version_entry(file, address, &library, sizeof library);
         address += library.vn_next)
        read_versions_of(file, address + library.vn_aux, &library, links, &left);
}

static void read_tags(struct elf_file *file, struct elf_links *links)
{
    long search_tag = tag_value(file, DT_RUNPATH) ? DT_RUNPATH : DT_RPATH;
    long low_byte = __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__ ? sizeof file->tags->d_tag - 1 : 0;

    for (int i = 0; i < MOST_TAGS && file->tags[i].d_tag != DT_NULL; i++) {
        if (file->tags[i].d_tag == DT_NEEDED)
            strv_take(&links->needed, read_name(file, file->tags[i].d_un.d_val));
        if (file->tags[i].d_tag != search_tag || links->search_path)
            continue;
        links->search_path = read_name(file, file->tags[i].d_un.d_val);
        if (search_tag == DT_RPATH)
            links->rpath_offset =
                (long)(find_segment(file, PT_DYNAMIC)->p_offset + i * sizeof *file->tags) +
                low_byte;
    }
}

static char *read_interpreter(const struct elf_file *file)
{
    char name[PATH_MAX];
    const ElfW(Phdr) *segment = find_segment(file, PT_INTERP);
    ssize_t size = segment ? read_file(file, segment->p_offset, name, sizeof name) : -1;

    return size > 0 ? xstrndup(name, (size_t)size) : NULL;
}

char *elf_interpreter(const char *path)
{
    struct elf_file file;

    open_elf(&file, path);
    char *name = read_interpreter(&file);

    close_elf(&file);
    return name;
}

/* The linker puts the names that a file needs before its own, of which there may be millions. */
bool elf_imports(const char *path, const char *symbol)
{
    struct elf_file file;

    open_elf(&file, path);
    size_t wanted = MIN(tag_value(&file, DT_STRSZ), MOST_IMPORT_BYTES);
    CLEANUP_FREE char *names = xmalloc(wanted + 1);
    ssize_t size = read_at(&file, tag_value(&file, DT_STRTAB), names, wanted);

    close_elf(&file);
    names[MAX(size, 0)] = '\0';
    for (const char *name = names; name < names + size; name += strlen(name) + 1)
        if (strcmp(name, symbol) == 0)
            return true;
    return false;
}

bool elf_read_links(const char *path, struct elf_links *links)
{
    struct elf_file file;

    open_elf(&file, path);
    *links = (struct elf_links){file.machine, .has_interpreter = find_segment(&file, PT_INTERP)};
    read_versions(&file, links);
    read_tags(&file, links);
    close_elf(&file);
    return file.segment_count > 0;
}

void elf_links_clear(struct elf_links *links)
{
    strv_clear(&links->needed);
    strv_clear(&links->versions);
    free(links->search_path);
}

/* libmpir is for arithmetic. */
bool elf_needs_mpi(const char *path)
{
    CLEANUP(elf_links_clear) struct elf_links links = {0};
    bool found = false;

    elf_read_links(path, &links);
    for (int i = 0; i < links.needed.count; i++)
        found |= starts_with(links.needed.items[i], "libmpi") &&
                 !starts_with(links.needed.items[i], "libmpir");
    return found;
}

bool elf_has_version(const char *path, const char *version)
{
    struct elf_file file;
    ElfW(Verdef) defined;
    ElfW(Verdaux) first;
    bool found = false;

    open_elf(&file, path);
    size_t address = tag_value(&file, DT_VERDEF),
           count = MIN(tag_value(&file, DT_VERDEFNUM), MOST_VERSIONS);

    for (; !found && count-- > 0 &&
           read_at(&file, address, &defined, sizeof defined) == sizeof defined &&
           read_at(&file, address + defined.vd_aux, &first, sizeof first) == sizeof first;
         address += defined.vd_next) {
        CLEANUP_FREE char *name = read_name(&file, first.vda_name);

        found = strcmp(name, version) == 0;
    }
    close_elf(&file);
    return found;
}

/* A note is a header, a name and a value, each padded to four bytes. */
static char *find_build_id(const struct elf_file *file, const ElfW(Phdr) * notes)
{
    struct {
        ElfW(Nhdr) header;
        char owner[4], id[64];
    } note;

    for (size_t at = 0; at < MIN(notes->p_filesz, MOST_NAME_BYTES) &&
                        read_at(file, notes->p_vaddr + at, &note, sizeof note) == sizeof note;
         at += sizeof note.header + roundup((size_t)note.header.n_namesz, 4) +
               roundup((size_t)note.header.n_descsz, 4))
        if (note.header.n_type == NT_GNU_BUILD_ID && note.header.n_descsz <= sizeof note.id)
            return hex_encode(note.id, note.header.n_descsz);
    return NULL;
}

static char *read_build_id(const struct elf_file *file)
{
    char *id = NULL;

    for (int i = 0; id == NULL && i < file->segment_count; i++)
        if (file->segments[i].p_type == PT_NOTE)
            id = find_build_id(file, &file->segments[i]);
    return id;
}

struct elf_identity elf_identify(const char *path, size_t start)
{
    struct elf_file file;

    open_elf_at(&file, path, start);
    struct elf_identity identity = {elf_machine_name(file.machine), read_interpreter(&file),
                                    read_build_id(&file)};

    close_elf(&file);
    return identity;
}

void elf_identity_clear(struct elf_identity *identity)
{
    free(identity->loader);
    free(identity->build_id);
}

static bool read_section(const struct elf_file *file, int index, ElfW(Shdr) * section)
{
    size_t offset = file->header.e_shoff + (size_t)index * sizeof *section;

    return file->segment_count > 0 && index < file->header.e_shnum &&
           read_file(file, offset, section, sizeof *section) == sizeof *section;
}

static struct elf_section find_section(const struct elf_file *file, const char *wanted)
{
    ElfW(Shdr) names, section;

    if (!read_section(file, file->header.e_shstrndx, &names))
        return (struct elf_section){0};
    for (int i = 0; read_section(file, i, &section); i++) {
        char name[64] = "";

        read_file(file, names.sh_offset + section.sh_name, name, sizeof name - 1);
        if (strcmp(name, wanted) == 0)
            return (struct elf_section){section.sh_offset, section.sh_size};
    }
    return (struct elf_section){0};
}

struct elf_section elf_find_section(const char *path, const char *name)
{
    struct elf_file file;

    open_elf(&file, path);
    struct elf_section section = find_section(&file, name);

    close_elf(&file);
    return section;
}

const char *elf_machine_name(int machine)
{
    switch (machine) {
    case EM_X86_64:
        return "x86_64";
    case EM_AARCH64:
        return "aarch64";
    case EM_PPC64:
        return "ppc64le";
    case EM_RISCV:
        return "riscv64";
    default:
        return NULL;
    }
}
