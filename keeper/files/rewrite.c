#include "keeper/files/rewrite.h"

#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "keeper/run/paths.h"
#include "ship/archive/places.h"
#include "transport/bootstrap/script.h"
#include "util/alloc.h"
#include "util/embed.h"
#include "util/file.h"
#include "util/os/elf_file.h"
#include "util/path.h"

#define MODULE_NAME "_muster_moved_paths"

enum {
    LONGEST_FIRST_LINE = 255, /* that the kernel reads of a script */
    CONDA_PREFIX_ROOM = 200,  /* conda keeps 255 bytes for its prefix in a binary file */
};

EMBED(moved_paths, "shims/moved_paths.py");

static int replace_file(const char *path, struct bytes content, unsigned mode, long long mtime,
                        struct error *err)
{
    unlink(path);
    int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);

    errno = fd < 0 ? errno : ENOSPC; /* which a short write means */
    bool is_written = fd >= 0 && write(fd, content.start, content.size) == (ssize_t)content.size &&
                      futimens(fd, (struct timespec[2]){{mtime, 0}, {mtime, 0}}) == 0;
    int result = is_written ? 0 : fail(err, "cannot write %s: %m", path);

    if (fd >= 0)
        close(fd);
    return result;
}

/* Adds the path at `at` if the tree has it. */
static void add_if_shipped(struct rewriting self, const char *at, const char *ends,
                           struct strv *places)
{
    CLEANUP_FREE char *path = xstrndup(at, strcspn(at, ends)),
                      *copy = xasprintf("%s%s", self.root, path);

    if (path[0] == '/' && faccessat(AT_FDCWD, copy, F_OK, AT_SYMLINK_NOFOLLOW) == 0)
        strv_add(places, path);
}

/* An environment's interpreter may be the system's, which lies in no place. */
static void add_interpreter(struct rewriting self, const char *name, const char *text,
                            struct strv *places)
{
    const char *home = strcmp(name, "pyvenv.cfg") == 0 ? strstr(text, "home = ") : NULL;

    if (home)
        add_if_shipped(self, home + strlen("home = "), "\r\n", places);
    if (starts_with(text, "#!"))
        add_if_shipped(self, text + strspn(text, "#! "), " \t\r\n", places);
}

/* Returns the text, which it takes. A first line that has grown too long must use PATH. */
static char *shorten_first_line(char *text)
{
    size_t size = strcspn(text, "\n");

    if (!starts_with(text, "#!") || size <= LONGEST_FIRST_LINE)
        return text;
    const char *name = memrchr(text, '/', size);
    char *shorter = xasprintf("#!/usr/bin/env -S %s", name ? name + 1 : text);

    free(text);
    return shorter;
}

static char *rewrite_text(struct rewriting self, const char *name, const char *text)
{
    CLEANUP(strv_clear) struct strv places = {0};

    strv_add_all(&places, &self.relocation->places);
    add_interpreter(self, name, text, &places);
    return shorten_first_line(
        paths_into_tree((struct shipped_places){&places, .root = self.root}, text));
}

/* A string in a binary file can grow only into the padding that conda has left after it. */
static void rewrite_strings(struct rewriting self, char *bytes, size_t size, const char *place)
{
    struct shipped_places tree = {&(struct strv){(char **)&place, 1}, .root = self.root};

    for (char *at = bytes; (at = memmem(at, size - (size_t)(at - bytes), place, strlen(place)));) {
        CLEANUP_FREE char *longer = paths_into_tree(tree, at);
        char *end = strchr(at, '\0');

        while (end < bytes + size && *end == '\0')
            end++;
        if (end - at >= CONDA_PREFIX_ROOM && (size_t)(end - at) > strlen(longer))
            memcpy(at, longer, strlen(longer) + 1);
        at = end;
    }
}

int rewrite_places(struct rewriting self, const struct file_entry *entry, struct error *err)
{
    const struct strv *places = &self.relocation->places;
    CLEANUP_FREE char *path = path_from(self.root, entry->path);
    size_t size;
    CLEANUP_FREE char *bytes = file_read(path, (size_t)entry->size, &size);

    if (bytes == NULL)
        return fail(err, "cannot read %s: %m", path);
    CLEANUP_FREE char *text =
        strlen(bytes) == size ? rewrite_text(self, basename(path), bytes) : NULL;

    for (int i = 0; text == NULL && i < places->count; i++)
        rewrite_strings(self, bytes, size, places->items[i]);
    return replace_file(path, (struct bytes){text ? text : bytes, text ? strlen(text) : size},
                        entry->mode, entry->mtime, err);
}

char *rewrite_target(struct rewriting self, const struct file_entry *link)
{
    CLEANUP_FREE char *path = path_from("/", link->path), *folder = path_folder(path);

    if (!starts_with(link->target, "../") || !place_within_any(&self.relocation->places, folder))
        return xstrdup(link->target);
    CLEANUP_FREE char *above = xstrdup(folder);
    const char *rest = link->target;

    for (; starts_with(rest, "../") && above[0]; rest += strlen("../"))
        *strrchr(above, '/') = '\0';
    return xasprintf("%s%s/%s", self.root, above, rest);
}

char *rewrite_wrapped_path(const char *path)
{
    const char *name = basename(path);

    return xasprintf("%.*s.%s.real", (int)(name - path), path, name);
}

char *rewrite_unwrapped_path(const char *path)
{
    const char *name = basename(path);

    if (fnmatch(".?*.real", name, 0) != 0)
        return NULL;
    return xasprintf("%.*s%.*s", (int)(name - path), path, (int)(strlen(name) - strlen("..real")),
                     name + 1);
}

static bool keeps_names(const char *loader)
{
    size_t size;
    char *bytes = file_map(loader, &size);
    bool does = bytes && memmem(bytes, size, "--argv0", strlen("--argv0"));

    if (bytes)
        munmap(bytes, size);
    return does;
}

static char *wrapper_text(struct rewriting self, const char *folder, const char *path)
{
    CLEANUP_FREE char *loader = xasprintf("%s/%s/" LOADER_NAME, self.root, folder),
                      *converters = path_from(self.root, CONVERTERS_FOLDER "/gconv-modules");
    CLEANUP_FREE char *program = rewrite_wrapped_path(path), *root = shell_quote(self.root),
                      *quoted = shell_quote(program);
    bool has_converters = strcmp(folder, GLIBC_FOLDER) == 0 && access(converters, F_OK) == 0;
    CLEANUP_FREE char *setting = xasprintf("export GCONV_PATH=%s/" CONVERTERS_FOLDER "\n", root);

    return xasprintf("#!/bin/sh\n%sexec %s/%s/" LOADER_NAME
                     " --library-path %s/%s\"${" LOADER_PATH_VARIABLE ":+:$" LOADER_PATH_VARIABLE
                     "}${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}\" %s%s/%s \"$@\"\n",
                     has_converters ? setting : "", root, folder, root, folder,
                     keeps_names(loader) ? "--argv0 \"$0\" " : "", root, quoted);
}

int rewrite_wrap(struct rewriting self, const struct file_entry *program, struct error *err)
{
    CLEANUP_FREE char *path = path_from(self.root, program->path),
                      *moved = rewrite_wrapped_path(path);
    CLEANUP_FREE char *loader = program->flags & FILE_HAS_OWN_LOADER ? elf_interpreter(path) : NULL;
    CLEANUP_FREE char *folder = loader ? loader_folder(loader) : xstrdup(GLIBC_FOLDER);
    CLEANUP_FREE char *text = wrapper_text(self, folder, program->path);

    if (rename(path, moved) < 0)
        return fail(err, "cannot write %s: %m", moved);
    return replace_file(path, (struct bytes){text, strlen(text)}, program->mode | S_IXUSR,
                        program->mtime, err);
}

/* Python reads .pth files in the order of their names, and this one must see what the others did.
 */
int rewrite_add_module(struct rewriting self, const char *site, struct error *err)
{
    static const char start[] =
        "import os; 'MUSTER_MOVED_PATHS' in os.environ and __import__('" MODULE_NAME "')\n";
    CLEANUP_FREE char *module = xasprintf("%s%s/" MODULE_NAME ".py", self.root, site),
                      *starter = xasprintf("%s%s/~muster.pth", self.root, site);

    if (replace_file(module, (struct bytes){moved_paths_start, strlen(moved_paths_start)}, S_IRUSR,
                     0, err) < 0)
        return -1;
    return replace_file(starter, (struct bytes){start, strlen(start)}, S_IRUSR, 0, err);
}
