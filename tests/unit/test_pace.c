/* The pace of a transfer: on made-up lines, and in the HNP. */
#include <sys/param.h>
#include <sys/random.h>
#include <unistd.h>

#include "hnp/base/pace.h"
#include "tests/unit/hosts_that_obey.h"

enum {
    PIECE = 128 << 10,
    PIECES = 4000,
    HOSTS = 8,
    FILE_BYTES = 1 << 20
};

struct outcome {
    double share; /* of the line's rate */
    double longest_wait;
};

static struct outcome transfer(double mbits, double round_trip)
{
    CLEANUP_FREE double *confirmed_at = xcalloc(PIECES, sizeof(double));
    double seconds_a_piece = PIECE * 8 / (mbits * 1e6), now = 1, busy_until = now, longest = 0;
    struct pace pace = {0};

    for (int sent = 0, confirmed = 0; confirmed < PIECES; confirmed++) {
        for (; sent < PIECES && (long)(sent - confirmed) * PIECE < pace_window(&pace); sent++) {
            busy_until = MAX(busy_until, now) + seconds_a_piece;
            confirmed_at[sent] = busy_until + round_trip;
            longest = MAX(longest, busy_until - now);
        }
        now = confirmed_at[confirmed];
        pace_note_arrival(&pace, now, PIECE);
    }
    return (struct outcome){PIECES * seconds_a_piece / (now - 1), longest};
}

static void a_line_is_kept_full_and_its_queue_short(void **state)
{
    static const double lines[][2] = {
        {10, 0.03}, {50, 0.03}, {50, 0.15}, {1000, 0.03}, {1e4, 1e-3}};

    (void)state;
    for (int i = 0; i < COUNT_OF(lines); i++) {
        struct outcome outcome = transfer(lines[i][0], lines[i][1]);

        assert_true(outcome.share > 0.9);
        assert_true(outcome.longest_wait < (lines[i][0] < 50 ? 1 : 0.4));
    }
}

struct receivers {
    struct obeying_world hosts; /* first, so that a link leads back here */
    uint32_t stream;
    int unconfirmed[HOSTS];
    long bytes[HOSTS];
};

static void receive(struct link *link, int run, const struct packet *packet)
{
    struct receivers *self = (struct receivers *)link->world;
    int host = link->name[1] - '0';

    (void)run;
    if (packet->kind != FRAME_FILES || packet->type != PACKET_DATA)
        return;
    self->stream = packet->stream;
    self->unconfirmed[host]++;
    self->bytes[host] += (long)packet->data.size;
}

/* Returns how many pieces it confirmed. The hosts before `first` are gone. */
static int confirm_all(struct receivers *self, int first)
{
    int pieces = 0;

    for (int i = first; i < HOSTS; i++)
        for (; self->unconfirmed[i] > 0; self->unconfirmed[i]--, pieces++)
            link_say_packet(
                self->hosts.world.links[i], 1,
                (struct packet){PACKET_CREDIT, FRAME_FILES, self->stream, .value = PIECE});
    world_settle(&self->hosts.world);
    return pieces;
}

static void write_noise(int fd)
{
    char noise[256];

    for (size_t size = 0; size < FILE_BYTES; size += sizeof noise) {
        assert_int_equal(getrandom(noise, sizeof noise, 0), sizeof noise);
        assert_int_equal(write(fd, noise, sizeof noise), sizeof noise);
    }
    close(fd);
}

static void hosts_take_turns_and_those_that_leave_give_up_their_share(void **state)
{
    struct receivers *self = xcalloc(1, sizeof *self);
    struct world *world = &self->hosts.world;
    char path[] = "/tmp/muster-pace-XXXXXX";
    const int at_first = (int)(pace_window(&(struct pace){0}) / PIECE);

    (void)state;
    write_noise(mkstemp(path));
    CLEANUP_FREE char *line = xasprintf("--preload-files %s -H n[0-%d] x", path, HOSTS - 1);

    world_init(world, NULL);
    world->hear = obey;
    world->hear_packet = receive;
    text_open(&self->hosts.packets);
    world_submit(world, line);
    world_settle(world);
    for (int i = 0; i < HOSTS; i++)
        reply_from(&self->hosts, i, (struct message){MSG_DIRECTORY, .data = {"\1", 1}});
    for (int i = 0; i < HOSTS; i++)
        assert_int_equal(self->unconfirmed[i], i < at_first);
    for (int i = 0; i < at_first; i++)
        link_say_packet(world->links[i], 1,
                        (struct packet){PACKET_CLOSE, FRAME_FILES, .stream = self->stream});
    world_settle(world);
    while (confirm_all(self, at_first))
        continue;
    assert_in_range(self->bytes[HOSTS - 1], FILE_BYTES, FILE_BYTES + PIECE);
    unlink(path);
    obeying_free(&self->hosts);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_line_is_kept_full_and_its_queue_short),
        cmocka_unit_test(hosts_take_turns_and_those_that_leave_give_up_their_share),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
