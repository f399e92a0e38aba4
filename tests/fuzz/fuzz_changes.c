/* The input is the list of a generation of changes, as a host might send it. Whatever it says,
 * nothing outside the home may change, nor anything in it that is ignored. */
#include <stdint.h>
#include <string.h>

#include "ship/archive/packer.h"
#include "ship/mirror/conflicts.h"
#include "ship/mirror/merge.h"
#include "tests/fuzz/scratch.h"
#include "util/file.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

enum {
    LONGEST_LIST = 2000 /* so that no path in the directory is too long to be removed */
};

static void add_file(FILE *out, const char *name, struct bytes content)
{
    entry_encode(out, &(struct file_entry){TYPE_FILE, 0600, .size = (long long)content.size,
                                           .path = (char *)name, .target = ""});
    fwrite(content.start, 1, content.size, out);
}

static struct bytes make_generation(struct bytes list)
{
    struct table named = {0};
    struct change change;
    struct text stream;

    text_open(&stream);
    for (struct bytes rest = list; rest.size && change_decode(&rest, &change);)
        if (table_put(&named, change.next.path, &named) == NULL)
            add_file(stream.file, change_content_name(change.next.path).text,
                     (struct bytes){"evil", 4});
    add_file(stream.file, CHANGE_LIST_NAME, list);
    text_close(&stream);
    struct bytes packed = pack_bytes((struct bytes){stream.bytes, stream.size});

    table_clear(&named, NULL);
    free(stream.bytes);
    return packed;
}

static void check_kept(const char *scratch, const char *folder, const char *name)
{
    CLEANUP(manifest_clear) struct manifest found = {0};
    CLEANUP_FREE char *path = path_from(scratch, folder), *file = path_from(path, name);
    CLEANUP_FREE char *text = file_read_start(file, 100);
    struct error err;

    if (manifest_add_contents(&found, "", path, NULL, NULL, &err) < 0 || found.count != 1 ||
        found.entries->mode != 0600 || strcmp(text, "kept") != 0)
        abort();
}

static void put(const char *scratch, const char *name)
{
    CLEANUP_FREE char *path = path_from(scratch, name);

    if (!scratch_write(scratch, name, (struct bytes){"kept", 4}) || chmod(path, 0600) < 0)
        abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size > LONGEST_LIST)
        return 0;
    char *scratch = scratch_make();
    struct home home = {HOME_MERGED, path_from(scratch, "home"), .run = xstrdup("r")};
    CLEANUP_FREE char *way = path_from(scratch, "home/w");
    CLEANUP(strv_clear) struct strv lines = {0};
    struct bytes packed = make_generation((struct bytes){(const char *)data, size});
    struct staging staging = {.host = xstrdup("h")};
    struct error err;

    put(scratch, "o/f");
    put(scratch, "home/i/f");
    put(scratch, "home/f");
    ignore_add(&home.rules, "i");
    if (symlink("../o", way) < 0 || staging_take(&staging, &home, packed, true, &err) < 0)
        abort();
    merge_apply(&home, &staging, &lines, &err);
    staging_clear(&staging, &home);
    conflicts_settle(&home, &lines);
    home_clear(&home);
    check_kept(scratch, "o", "f");
    check_kept(scratch, "home/i", "f");
    free((char *)packed.start);
    scratch_remove(scratch);
    return 0;
}
