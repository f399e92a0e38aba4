/* A topology from a daemon: if it decodes, it encodes stably and can be mapped on and drawn. */
#include <stdint.h>
#include <string.h>

#include "tests/fuzz/map_driver.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const char *const mappings[] = {"core", "slot:PE=2", "numa:HWTCPUS", "ppr:2:l2cache"};
    char *text = xstrndup((const char *)data, size);
    struct error err;
    struct topology *topology = topology_decode(text, &err);

    free(text);
    if (topology == NULL)
        return 0;
    char *encoded = topology_encode(topology);
    struct topology *again = topology_decode(encoded, &err);
    if (again == NULL || strcmp(encoded, text = topology_encode(again)) != 0)
        abort();
    for (int i = 0; topology->thread_count <= TRIAL_SIZE && i < COUNT_OF(mappings); i++) {
        struct map_request request = {0};

        APPEND(request.programs, request.program_count)->rank_count = 3;
        policy_map_by(&request.policy, mappings[i], "fuzz", &err);
        try_request(&request, topology);
    }
    free(text);
    free(encoded);
    topology_free(again);
    topology_free(topology);
    return 0;
}
