/* Files for a test to find, in a directory of its own. Include it after cmocka.h. */
#ifndef MUSTER_TESTS_UNIT_MADE_FILES_H
#define MUSTER_TESTS_UNIT_MADE_FILES_H

#include <fcntl.h>
#include <link.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "util/alloc.h"
#include "util/path.h"

static char *test_folder;  /* also the working directory, the home, and above the cache */
static struct strv scraps; /* freed after each test */

static inline char *scrap(char *text)
{
    strv_take(&scraps, text);
    return text;
}

static inline char *replaced(const char *text, const char *old, const char *new)
{
    struct text result;

    text_open(&result);
    for (const char *at; (at = strstr(text, old)); text = at + strlen(old))
        fprintf(result.file, "%.*s%s", (int)(at - text), text, new);
    fputs(text, result.file);
    return scrap(text_close(&result));
}

/* In a test's texts, "@" stands for its directory. */
static inline char *full(const char *text)
{
    return replaced(text, "@", test_folder);
}

static inline void assert_list(const struct strv *list, const char *expected)
{
    assert_string_equal(replaced(scrap(strv_join(list, " ")), test_folder, "@"), expected);
}

static inline int enter_test_folder(void **state)
{
    char name[] = "/tmp/muster-unit-XXXXXX";

    (void)state;
    test_folder = realpath(mkdtemp(name), NULL);
    setenv("HOME", test_folder, 1);
    setenv("XDG_CACHE_HOME", full("@/cache"), 1);
    umask(022);
    return chdir(test_folder);
}

static inline int leave_test_folder(void **state)
{
    (void)state;
    remove_tree(test_folder);
    free(test_folder);
    strv_clear(&scraps);
    return 0;
}

static inline char *make_way(const char *name)
{
    char *path = scrap(path_from(test_folder, name));

    assert_int_equal(path_make_folders(scrap(path_folder(path)), 0755), 0);
    return path;
}

static inline void put_bytes(const char *name, const void *bytes, size_t size, unsigned mode)
{
    int fd = creat(make_way(name), mode);

    assert_int_equal(write(fd, bytes, size), size);
    close(fd);
}

static inline void put(const char *name, const char *text)
{
    text = full(text);
    put_bytes(name, text, strlen(text), starts_with(text, "#!") ? 0755 : 0644);
}

static inline void put_link(const char *name, const char *target)
{
    assert_int_equal(symlink(full(target), make_way(name)), 0);
}

static inline const char *content_of(const char *path)
{
    char *text = scrap(xcalloc(4096, 1));
    int fd = open(path, O_RDONLY);

    assert_true(fd >= 0 && read(fd, text, 4095) >= 0);
    close(fd);
    return text;
}

struct made_elf {
    ElfW(Ehdr) header;
    ElfW(Phdr) segments[3];
    ElfW(Dyn) tags[16];
    char names[1024];
};

/* Only its headers. `links` has the names of libraries, and any of RPATH=LIST and RUNPATH=LIST.
 * One with ".so" in its name is a library, any other a program. */
static inline void put_elf(const char *name, const char *links)
{
    struct made_elf file = {
        .header = {.e_ident = ELFMAG,
                   .e_machine = EM_RISCV,
                   .e_phoff = offsetof(struct made_elf, segments),
                   .e_phentsize = sizeof(ElfW(Phdr)),
                   .e_phnum = strstr(name, ".so") ? 2 : 3},
        .segments = {{.p_type = PT_LOAD, .p_filesz = sizeof file},
                     {.p_type = PT_DYNAMIC, .p_offset = offsetof(struct made_elf, tags)},
                     {.p_type = PT_INTERP}},
        .tags = {{DT_STRTAB, {offsetof(struct made_elf, names)}}},
    };
    struct strv words = {0};
    size_t used = 1;

    strv_split(&words, full(links), " ");
    for (int i = 0; i < words.count; i++) {
        const char *word = words.items[i], *equals = strchr(word, '=');

        file.tags[i + 1].d_tag = !equals                      ? DT_NEEDED
                                 : starts_with(word, "RPATH") ? DT_RPATH
                                                              : DT_RUNPATH;
        file.tags[i + 1].d_un.d_val = used;
        used += 1 + (size_t)snprintf(file.names + used, sizeof file.names - used, "%s",
                                     equals ? equals + 1 : word);
    }
    strv_clear(&words);
    put_bytes(name, &file, sizeof file, 0755);
}

#define IN_FOLDER(test) cmocka_unit_test_setup_teardown(test, enter_test_folder, leave_test_folder)

#endif
