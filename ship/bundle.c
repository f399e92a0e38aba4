#include "ship/bundle.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "ship/archive/packer.h"
#include "ship/archive/places.h"
#include "ship/scan/command.h"
#include "ship/scan/hashes.h"
#include "ship/scan/linking.h"
#include "ship/scan/links.h"
#include "util/alloc.h"
#include "util/limits.h"
#include "util/os/elf_file.h"
#include "util/os/libraries.h"
#include "util/path.h"

enum {
    COMMON_MTIME = 1000000000
};

/* Gives files common modes and times, so that equal content is one object in a cache. Python
 * sources keep their mtime, which their compiled files record. */
static void normalize_metadata(struct manifest *manifest)
{
    for (struct file_entry *at = manifest->entries; at < manifest->entries + manifest->count;
         at++) {
        at->mode = at->type != TYPE_FILE ? S_IRWXU : S_IRUSR | (at->mode & S_IXUSR);
        at->flags &= ~(unsigned)FILE_IS_SPARSE;
        at->mtime_nsec = 0;
        if (fnmatch("*.py", at->path, 0) != 0)
            at->mtime = COMMON_MTIME;
    }
}

int bundle_pack(struct bundle *bundle, struct error *err)
{
    struct bytes encoded = manifest_encode(&bundle->manifest);

    bundle->id = digest_of(encoded.start, encoded.size);
    bundle->packed = pack_bytes(encoded);
    free((char *)encoded.start);
    if (bundle->packed.size > LIMIT_FRAME_BYTES / 2)
        return fail(err, "%d files are too many to send", bundle->manifest.count);
    return 0;
}

static int hash_and_pack(struct bundle *bundle, const char *subject, struct error *err)
{
    normalize_metadata(&bundle->manifest);
    if (hashes_fill_in(&bundle->manifest, subject, err) < 0)
        return -1;
    return bundle_pack(bundle, err);
}

int bundle_programs(struct bundle *bundle, const struct job_program *programs, int count,
                    struct error *err)
{
    struct relocation *relocation = &bundle->relocation;
    struct scan scan = {.manifest = &bundle->manifest, .relocation = relocation};
    int result = 0;

    libraries_system_folders(&scan.system_folders);
    for (int i = 0; result == 0 && i < count; i++) {
        scan.env = &programs[i].env;
        scan.cwd = programs[i].cwd;
        result = command_add(&scan, &programs[i],
                             APPEND(relocation->commands, relocation->command_count), err);
    }
    if (scan.glibc)
        linking_add_glibc(&scan);
    bundle->glibc = scan.glibc;
    bundle->machine = elf_machine_name(scan.machine);
    strv_clear(&scan.system_folders);
    strv_clear(&scan.linked);
    table_clear(&scan.seen, NULL);
    return result < 0 ? -1 : hash_and_pack(bundle, relocation->commands[0].argv.items[0], err);
}

/* "a/.", "a/" and "a" have one name. The caller frees it. */
static char *name_of(const char *path, const struct stat *status)
{
    char *own = xstrdup(path), *name;

    for (size_t size = strlen(own); size > 1 && own[size - 1] == '/';)
        own[--size] = '\0';
    CLEANUP_FREE char *real =
        S_ISDIR(status->st_mode) && basename(own)[strspn(basename(own), ".")] == '\0'
            ? realpath(own, NULL)
            : NULL;

    name = xstrdup(basename(real ? real : own));
    free(own);
    return name;
}

static bool follow_links_out(void *root, const char *source, struct stat *status)
{
    struct stat target;
    CLEANUP_FREE char *real =
        S_ISLNK(status->st_mode) ? link_leads_out(source, root, &target) : NULL;

    if (real)
        *status = target;
    return true;
}

static int add_directory(struct manifest *manifest, const char *name, const char *path,
                         struct error *err)
{
    CLEANUP_FREE char *root = realpath(path, NULL);
    int first = manifest->count;

    if (root == NULL)
        return fail(err, "nothing to preload: cannot read %s: %m", path);
    if (manifest_add_contents(manifest, name, root, follow_links_out, root, err) < 0)
        return fail(err, "nothing to preload: %s", err->text);
    links_make_relative(manifest, first, root, name);
    return 0;
}

static int add_as(struct manifest *manifest, const char *name, const char *path,
                  const struct stat *status, struct error *err)
{
    const struct file_entry *other = manifest_find(manifest, name);

    if (other && file_stamp_equals(other->stamp, file_stamp(status)))
        return 0;
    if (other)
        return fail(err, "%s and %s would be preloaded under one name; rename one", other->source,
                    path);
    if (name[0] == '\0')
        return fail(err, "nothing to preload: %s has no name to go under", path);
    if (S_ISDIR(status->st_mode) && add_directory(manifest, name, path, err) < 0)
        return -1;
    manifest_add(manifest, name, path, status);
    return 0;
}

bool bundle_preloads_contents(const char *path)
{
    return fnmatch("*/.*(/)", path, FNM_EXTMATCH) == 0;
}

static int add_preloaded(struct manifest *manifest, const char *path, struct error *err)
{
    struct stat status;

    if (stat(path, &status) < 0 || access(path, R_OK) < 0)
        return fail(err, "nothing to preload: cannot read %s: %m", path);
    if (!S_ISREG(status.st_mode) && !S_ISDIR(status.st_mode)) /* a pipe may never end */
        return fail(err, "nothing to preload: %s is not a regular file or a directory", path);
    if (bundle_preloads_contents(path))
        return add_directory(manifest, "", path, err);
    CLEANUP_FREE char *name = name_of(path, &status);

    return add_as(manifest, name, path, &status, err);
}

int bundle_files(struct bundle *bundle, const struct strv *paths,
                 const struct job_program *programs, int count, struct error *err)
{
    int result = 0;

    for (int i = 0; result == 0 && i < paths->count; i++)
        result = add_preloaded(&bundle->manifest, paths->items[i], err);
    for (const struct job_program *at = programs; result == 0 && at < programs + count; at++) {
        CLEANUP_FREE char *path = command_locate(at, at->argv.items[0], at->cwd);

        if (path == NULL)
            path = path_from(at->cwd, at->argv.items[0]);
        result = add_preloaded(&bundle->manifest, path, err);
    }
    return result < 0 ? -1 : bundle_pack(bundle, err);
}

bool bundle_check_again(const struct bundle *bundle)
{
    bool has_changed = false;

    for (int i = 0; !has_changed && i < bundle->manifest.count; i++)
        has_changed = entry_has_changed(&bundle->manifest.entries[i]);
    return has_changed;
}

void bundle_clear(struct bundle *bundle)
{
    struct relocation *relocation = &bundle->relocation;

    for (int i = 0; i < relocation->command_count; i++) {
        strv_clear(&relocation->commands[i].argv);
        free(relocation->commands[i].moved.items);
        free(relocation->commands[i].mirrored.items);
    }
    free(relocation->commands);
    strv_clear(&relocation->prepended);
    strv_clear(&relocation->replaced);
    strv_clear(&relocation->libraries);
    strv_clear(&relocation->fallbacks);
    strv_clear(&relocation->versions);
    strv_clear(&relocation->links);
    manifest_clear(&bundle->manifest);
    free((char *)bundle->packed.start);
}
