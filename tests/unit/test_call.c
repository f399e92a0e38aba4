/* The table of calls: each handler runs exactly once, unless its call is cancelled. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#undef fail

#include "tests/unit/frame_queue.h"
#include "transport/protocol/call.h"

enum {
    PEERS = 3,
    CALLS = 12
};

struct caller {
    struct call call;
    struct peer *peer;
    int id, outcomes;
    bool is_awaited;
    double deadline;
    enum reply_status status;
};

static void on_reply(void *owner, const struct message *reply)
{
    struct caller *self = owner;

    assert_true(self->is_awaited && !call_is_open(&self->call));
    assert_true(reply->is_reply && reply->type == MSG_PORTS && reply->id == self->id);
    assert_int_equal(reply->ports.jax, reply->status == REPLY_OK ? self->id : 0);
    self->is_awaited = false;
    self->status = reply->status;
    self->outcomes++;
}

static void begin(struct caller *self, struct peer *peer, double deadline)
{
    struct message request;
    struct error err;

    call(&self->call, peer, &(struct message){.type = MSG_PORTS}, deadline, on_reply, self);
    struct frame frame = queue_take(peer->owner, 0);

    assert_int_equal(message_from_frame(&frame, &request, &err), 0);
    assert_true(request.id > 0 && request.id != self->id);
    self->peer = peer;
    self->id = request.id;
    self->deadline = deadline;
    self->is_awaited = true;
    frame_free(frame);
}

static int reply_from(struct peer *peer, enum message_type type, int id)
{
    struct message reply = message_reply(type, id);
    struct error err;

    reply.ports.jax = id;
    return call_take_reply(peer, &reply, &err);
}

/* What should become of the caller when all that `applies` to get that status. */
static void expect_outcome(const struct caller *before, const struct caller *after, bool applies,
                           enum reply_status status)
{
    assert_int_equal(after->outcomes, before->outcomes + (applies && before->is_awaited));
    if (applies && before->is_awaited)
        assert_int_equal(after->status, status);
}

static void test_a_handler_runs_once_with_the_reply_the_deadline_or_the_loss(void **state)
{
    struct frame_queue sent = {0};
    struct call_table table;
    struct peer peers[PEERS];
    struct caller callers[CALLS] = {0}, before[CALLS];
    unsigned random = 1;
    double now = 0;

    (void)state;
    call_table_init(&table);
    for (int i = 0; i < PEERS; i++)
        peers[i] = (struct peer){queue_add, &sent, .table = &table};
    for (int step = 0; step < 100000; step++) {
        struct caller *one = &callers[rand_r(&random) % CALLS];
        struct peer *peer = &peers[rand_r(&random) % PEERS];
        int kind = rand_r(&random) % 8;
        double earliest = NO_DEADLINE;

        memcpy(before, callers, sizeof before);
        if (kind == 0)
            assert_int_equal(reply_from(peer, MSG_PORTS, one->id), 0);
        else if (kind == 1)
            call_table_expire(&table, ++now);
        else if (kind == 2 && step % 8 == 0)
            call_fail_all(peer);
        else if (kind == 3)
            call_cancel(&one->call);
        else if (kind > 3)
            begin(one, peer, kind == 4 ? NO_DEADLINE : now + 1 + rand_r(&random) % 5);
        one->is_awaited &= kind != 3;
        for (int i = 0; i < CALLS; i++) {
            const struct caller *was = &before[i];

            if (kind == 0)
                expect_outcome(was, &callers[i], one == &callers[i] && was->peer == peer, REPLY_OK);
            else if (kind == 1)
                expect_outcome(was, &callers[i], was->deadline <= now, REPLY_TIMEOUT);
            else
                expect_outcome(was, &callers[i], kind == 2 && step % 8 == 0 && was->peer == peer,
                               REPLY_LOST);
            earliest = callers[i].is_awaited ? fmin(earliest, callers[i].deadline) : earliest;
        }
        assert_true(call_table_next_deadline(&table) == earliest);
    }
    assert_true(callers[0].outcomes > 500);
    queue_clear(&sent);
}

static void test_a_reply_of_another_type_is_refused_and_leaves_the_call_open(void **state)
{
    struct frame_queue sent = {0};
    struct call_table table;
    struct peer peer = {queue_add, &sent, .table = &table};
    struct caller caller = {0};

    (void)state;
    call_table_init(&table);
    begin(&caller, &peer, NO_DEADLINE);
    assert_int_equal(reply_from(&peer, MSG_DIAL, caller.id), -1);
    call_fail_all(&peer);
    assert_true(caller.outcomes == 1 && caller.status == REPLY_LOST);
    queue_clear(&sent);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_handler_runs_once_with_the_reply_the_deadline_or_the_loss),
        cmocka_unit_test(test_a_reply_of_another_type_is_refused_and_leaves_the_call_open),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
