/* How a copy gets a file that it has in part, and one that another host was sent. */
#include <limits.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>
#undef fail

#include "keeper/files/copy_transfer.h"
#include "ship/archive/list_patch.h"
#include "ship/archive/packer.h"
#include "tests/unit/made_files.h"
#include "util/file.h"

enum {
    SIZE = 300000,
    SOME_BLOCKS = 20000
};

/* The head's one file, which hosts know as "data". */
struct original {
    char bytes[SIZE];
    struct manifest manifest;
};

struct test_host {
    struct copy *copy;
    struct copy_transfer transfer;
};

static struct original *make_original(unsigned flags)
{
    struct original *self = (struct original *)scrap(xcalloc(1, sizeof *self));
    unsigned seed = 1;
    struct stat status;

    for (int i = 0; i < SIZE; i++)
        self->bytes[i] = (char)rand_r(&seed);
    put_bytes("head", self->bytes, SIZE, 0600);
    assert_int_equal(stat("head", &status), 0);
    struct file_entry *entry = manifest_add(&self->manifest, "data", "head", &status);

    entry->hash = digest_of(self->bytes, SIZE);
    entry->flags |= flags;
    return self;
}

/* `base` is a file's name, or NULL. */
static void want(struct test_host *host, const char *root, const struct original *original,
                 const char *base)
{
    struct file_request *request = &host->transfer.request;
    struct error err;

    make_way(scrap(path_from(root, "data")));
    *host = (struct test_host){.copy = copy_open(root, "", &err)};
    request_add(request, original->manifest.entries, 0, 1);
    if (base)
        request_add_base(request, original->manifest.entries, 0,
                         scrap(path_from(test_folder, base)));
    while (!request_advance(request))
        continue;
    assert_true(wanted_is_valid(request_answer(request), &original->manifest));
    assert_int_equal(transfer_begin(&host->transfer, host->copy, &err), 0);
}

/* Returns the bytes sent, or -1. It stops after `most` pieces. */
static long send_to(struct test_host *host, const struct original *original, int most)
{
    struct packer *packer =
        packer_create(&original->manifest, request_answer(&host->transfer.request));
    struct piece piece = {0};
    struct error err;
    long sent = 0;

    while (sent >= 0 && !piece.is_last && most--) {
        assert_int_equal(packer_next(packer, &piece, &err), 0);
        struct bytes bytes = {scrap(piece.bytes), piece.size};

        sent = transfer_take(&host->transfer, bytes, piece.is_last, &err) < 0
                   ? -1
                   : sent + (long)piece.size;
    }
    packer_free(packer);
    return sent;
}

static void end(struct test_host *host)
{
    transfer_clear(&host->transfer);
    copy_free(host->copy);
}

static long bytes_beside(const struct original *original, const char *base, size_t size)
{
    struct test_host host;

    put_bytes("base", base, size, 0600);
    want(&host, "copy", original, "base");
    long sent = send_to(&host, original, INT_MAX);

    end(&host);
    assert_memory_equal(scrap(file_read("copy/data", SIZE, NULL)), original->bytes, SIZE);
    unlink("copy/data");
    return sent;
}

static void only_the_blocks_that_differ_are_sent(void **state)
{
    (void)state;
    for (unsigned flags = 0; flags <= FILE_MAY_CHANGE; flags += FILE_MAY_CHANGE) {
        struct original *original = make_original(flags);
        char *other = scrap(xcalloc(SIZE + SOME_BLOCKS, 1));

        assert_in_range(bytes_beside(original, other, SIZE), SIZE, SIZE + 500);
        memcpy(other, original->bytes, SIZE);
        assert_in_range(bytes_beside(original, other, SIZE), 1, 500);
        assert_in_range(bytes_beside(original, other, SIZE + SOME_BLOCKS), 1, 500);
        assert_in_range(bytes_beside(original, other, SIZE - 1), 1000, SOME_BLOCKS);
        other[LARGEST_BLOCK - 1]++;
        other[LARGEST_BLOCK]++;
        assert_in_range(bytes_beside(original, other, SIZE), 2 * block_size(SIZE), SOME_BLOCKS);
        manifest_clear(&original->manifest);
    }
}

static void a_file_whose_base_changes_meanwhile_is_sent_again_whole(void **state)
{
    struct original *original = make_original(FILE_MAY_CHANGE);
    struct test_host host;

    (void)state;
    put_bytes("base", original->bytes, SIZE, 0600);
    want(&host, "copy", original, "base");
    put_bytes("base", original->bytes + 1, SIZE - 1, 0600);
    assert_in_range(send_to(&host, original, INT_MAX), 1, 500);
    assert_int_equal(access("copy/data", F_OK), -1);
    assert_int_equal(transfer_replay(&host.transfer, &(struct error){0}), REPLAY_FELL_SHORT);
    assert_in_range(send_to(&host, original, INT_MAX), SIZE, SIZE + 500);
    end(&host);
    assert_memory_equal(scrap(file_read("copy/data", SIZE, NULL)), original->bytes, SIZE);
    manifest_clear(&original->manifest);
}

static void sums_must_fit_the_list(void **state)
{
    struct original *original = make_original(0);
    char *wanted = scrap(xcalloc(SIZE, 1));
    size_t size = 2 + block_sums_size(SIZE);

    (void)state;
    wanted[0] = wanted[1] = 1;
    assert_true(wanted_is_valid((struct bytes){wanted, size}, &original->manifest));
    assert_false(wanted_is_valid((struct bytes){wanted, size - 1}, &original->manifest));
    assert_false(wanted_is_valid((struct bytes){wanted, 2}, &original->manifest));
    manifest_clear(&original->manifest);
}

static bool follows(struct test_host *host, const char *run)
{
    struct kept_copy kept = {.cache = "shared", .limit = SIZE};

    make_way("shared/copies/");
    return transfer_follows_another(
        &host->transfer, &kept,
        &(struct directory_message){.may_defer = true, .sum = "", .cache = test_folder}, run);
}

/* The leader is sent so many pieces. */
static void check_follower(int pieces, enum replay_state expected)
{
    struct original *original = make_original(FILE_MAY_CHANGE);
    struct test_host leader, follower, stranger;
    enum replay_state replay = REPLAY_GOES_ON;

    want(&leader, "leader", original, NULL);
    want(&follower, "follower", original, NULL);
    want(&stranger, "stranger", original, NULL);
    assert_true(!follows(&leader, "run") && follows(&follower, "run") &&
                !follows(&stranger, "other"));
    send_to(&leader, original, pieces);
    end(&leader);
    end(&stranger);
    while (replay == REPLAY_GOES_ON)
        replay = transfer_replay(&follower.transfer, &(struct error){0});
    assert_int_equal(replay, expected);
    if (replay == REPLAY_FELL_SHORT)
        assert_true(send_to(&follower, original, INT_MAX) > SIZE);
    end(&follower);
    assert_memory_equal(scrap(file_read("follower/data", SIZE, NULL)), original->bytes, SIZE);
    assert_int_equal(rmdir("shared/copies"), 0);
    manifest_clear(&original->manifest);
}

static void a_follower_takes_what_its_leader_was_sent(void **state)
{
    (void)state;
    check_follower(INT_MAX, REPLAY_DONE);
}

static void a_follower_whose_leader_is_lost_is_sent_its_own(void **state)
{
    (void)state;
    check_follower(1, REPLAY_FELL_SHORT);
}

static struct bytes list_without(int left_out)
{
    struct text text;

    text_open(&text);
    for (int i = 0; i < 5000; i++) {
        struct file_entry entry = {TYPE_FILE, .path = scrap(xasprintf("file%d", i)), .target = ""};

        entry.hash = digest_of(&i, sizeof i);
        if (i != left_out)
            entry_encode(text.file, &entry);
    }
    scrap(text_close(&text));
    return (struct bytes){text.bytes, text.size};
}

static struct bytes kept(struct bytes bytes)
{
    scrap((char *)bytes.start);
    return bytes;
}

static void a_patch_costs_what_differs(void **state)
{
    struct bytes earlier = list_without(10), list = list_without(4000),
                 packed = kept(pack_bytes(list));
    struct bytes patch = kept(list_patch(packed, kept(list_sums(earlier))));
    struct bytes result = kept(list_unpack(patch, earlier));

    (void)state;
    assert_true(patch.size < packed.size / 8);
    assert_int_equal(result.size, list.size);
    assert_memory_equal(result.start, list.start, list.size);
    assert_null(list_unpack(patch, (struct bytes){earlier.start, 100}).start);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        IN_FOLDER(only_the_blocks_that_differ_are_sent),
        IN_FOLDER(a_file_whose_base_changes_meanwhile_is_sent_again_whole),
        IN_FOLDER(sums_must_fit_the_list),
        IN_FOLDER(a_follower_takes_what_its_leader_was_sent),
        IN_FOLDER(a_follower_whose_leader_is_lost_is_sent_its_own),
        IN_FOLDER(a_patch_costs_what_differs),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
