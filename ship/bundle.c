#include "ship/bundle.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "ship/archive/packer.h"
#include "ship/archive/places.h"
#include "ship/scan/command.h"
#include "ship/scan/executable.h"
#include "ship/scan/hashes.h"
#include "ship/scan/linking.h"
#include "ship/scan/links.h"
#include "util/alloc.h"
#include "util/limits.h"
#include "util/os/elf_file.h"
#include "util/path.h"
#include "util/version.h"

enum {
    COMMON_MTIME = 1000000000,
    LARGE_BYTES = 200 << 20, /* of packages */
    PACKAGES_SHOWN = 5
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

/* This has all that a host's rewriting of one file may depend on besides that file. The programs'
 * paths also keep unrelated jobs out of each other's trees. */
static struct digest family_of(const struct bundle *bundle, const char *terms, const char *subject)
{
    const struct relocation *relocation = &bundle->found.relocation;
    CLEANUP_FREE char *sites = strv_join(&relocation->sites, "\n");
    struct text text;

    fprintf(text_open(&text), "%s\n%s\n%s\n%d", terms, subject, sites,
            relocation->needs_converters);
    for (int i = 0; i < bundle->manifest.count; i++) {
        const struct file_entry *entry = &bundle->manifest.entries[i];

        if (entry->flags & (FILE_IS_PROGRAM | FILE_HAS_OWN_LOADER))
            fprintf(text.file, "\n%s", entry->path);
        else if (strcmp(basename(entry->path), LOADER_NAME) == 0)
            fprintf(text.file, "\n%s", entry->hash.text);
    }
    CLEANUP_FREE char *all = text_close(&text);

    return digest_of(all, text.size);
}

/* A host's tree depends on the places, and on the module that this release gives each Python. So
 * the name of a link puts them in the manifest's hash. */
static int hash_and_pack(struct bundle *bundle, struct error *err)
{
    const struct relocation *relocation = &bundle->found.relocation;
    CLEANUP_FREE char *places = strv_join(&relocation->places, "\n");
    CLEANUP_FREE char *terms =
        xasprintf("%s%s", places, relocation->sites.count ? muster_release : "");
    const char *subject = places[0] ? places : relocation->commands[0].argv.items[0];
    struct digest digest = digest_of(terms, strlen(terms));

    if (terms[0])
        manifest_add_copy(&bundle->manifest,
                          &(struct file_entry){TYPE_LINK, .path = ".places", .target = digest.text,
                                               .source = ""});
    normalize_metadata(&bundle->manifest);
    if (hashes_fill_in(&bundle->manifest, subject, &relocation->places, err) < 0)
        return -1;
    bundle->family = family_of(bundle, terms, subject);
    return bundle_pack(bundle, err);
}

int bundle_programs(struct bundle *bundle, const struct ship_request *request, struct error *err)
{
    struct relocation *relocation = &bundle->found.relocation;
    struct scan scan = {request, &bundle->manifest, .found = &bundle->found};

    scan_begin(&scan);
    for (int i = 0; !scan.err.text[0] && i < request->program_count; i++)
        command_add(&scan, &request->programs[i],
                    APPEND(relocation->commands, relocation->command_count));
    linking_finish(&scan);
    scan_end(&scan);
    relocation->home = xstrdup(getenv("HOME"));
    bundle->machine = elf_machine_name(bundle->found.machine);
    return scan.err.text[0] ? fail(err, "%s", scan.err.text) : hash_and_pack(bundle, err);
}

char *bundle_name_largest(const struct bundle *bundle, struct bytes wanted)
{
    const struct strv *names = &bundle->found.packages;
    CLEANUP_FREE long long *sizes = xcalloc((size_t)names->count + 1, sizeof *sizes);
    size_t bits = bitmap_size(bundle->manifest.count);
    long long all = 0;

    for (int i = 0; i < bundle->manifest.count; i++) {
        bool has_base = wanted.size > bits && bitmap_has(wanted.start + bits, i);
        long long size =
            bitmap_has(wanted.start, i) && !has_base ? bundle->manifest.entries[i].size : 0;

        sizes[bundle->manifest.entries[i].package] += size;
        all += size;
    }
    if (all - sizes[0] < LARGE_BYTES)
        return NULL;
    struct text text;

    fprintf(text_open(&text),
            "%lld MiB are to be shipped, and later runs send only what changes; the largest "
            "packages are",
            all >> 20);
    for (int shown = 0; shown < PACKAGES_SHOWN; shown++) {
        int largest = 1;

        for (int i = 2; i <= names->count; i++)
            largest = sizes[i] > sizes[largest] ? i : largest;
        if (sizes[largest] >> 20)
            fprintf(text.file, "%s %s (%lld MiB)", shown ? "," : "", names->items[largest - 1],
                    sizes[largest] >> 20);
        sizes[largest] = 0;
    }
    fputs("; list those that the job does not need in " IGNORE_FILE, text.file);
    return scrub_controls(text_close(&text), '?', "");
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
        CLEANUP_FREE char *path = executable_locate(at, at->argv.items[0], at->cwd);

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
    struct relocation *relocation = &bundle->found.relocation;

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
    strv_clear(&relocation->places);
    strv_clear(&relocation->sites);
    free((char *)relocation->home);
    ship_history_clear(&bundle->found.history);
    strv_clear(&bundle->found.packages);
    strv_clear(&bundle->found.unmirrored);
    manifest_clear(&bundle->manifest);
    free((char *)bundle->packed.start);
}
