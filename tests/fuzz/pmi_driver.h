/* Feeds a PMI engine a greeting and then the fuzzer's bytes, and answers whatever it asks. */
#ifndef MUSTER_TESTS_FUZZ_PMI_DRIVER_H
#define MUSTER_TESTS_FUZZ_PMI_DRIVER_H

#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "keeper/pmi/engine.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* A spawn must survive the way to the HNP. */
static inline void check_spawn(struct spawn_message spawn)
{
    struct message decoded;
    struct frame frame;
    struct error err;

    spawn.cwd = "/";
    char *json = message_to_frame(&(struct message){.type = MSG_SPAWN, .spawn = spawn}, 1, &frame);
    if (message_from_frame(&frame, &decoded, &err) < 0)
        abort();
    message_release(&decoded);
    free(json);
}

static inline int pmi_driver(const char *greeting, const uint8_t *data, size_t size)
{
    struct evbuffer *in = evbuffer_new(), *out = evbuffer_new();
    struct pmi_engine *engine = pmi_engine_create(&(struct pmi_identity){"j", .size = 1}, out);
    enum pmi_step step = PMI_SERVED;
    struct pmi_request request;
    struct error err;

    evbuffer_add(in, greeting, strlen(greeting));
    evbuffer_add(in, data, size);
    while (step == PMI_SERVED || step == PMI_REQUESTED) {
        step = pmi_engine_next(engine, in, &request, &err);
        if (step != PMI_REQUESTED || request.call == PMI_ABORT)
            continue;
        if (request.call == PMI_SPAWN)
            check_spawn(request.spawn);
        evbuffer_drain(out, evbuffer_get_length(out));
        pmi_engine_answer(engine, &(struct pmi_answer){
                                      size % 2, request.key ? request.key : "", {(int[]){1}, 1}});
        if (evbuffer_get_length(out) == 0)
            abort();
    }
    pmi_engine_free(engine);
    evbuffer_free(in);
    evbuffer_free(out);
    return 0;
}

#endif
