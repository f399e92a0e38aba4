/* The input as a rankfile, and as a seq file. */
#include "tests/fuzz/map_driver.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const char *const mappings[] = {"rankfile:file=f", "rankfile:HWTCPUS:file=f",
                                           "seq:file=f"};

    for (int i = 0; i < COUNT_OF(mappings); i++) {
        struct map_request request = {0};
        struct error err;

        APPEND(request.programs, request.program_count)->rank_count = 0;
        policy_map_by(&request.policy, mappings[i], "fuzz", &err);
        if (policy_load_file(&request.policy, (const char *)data, size, &err) == 0 &&
            request.policy.mapping.lines.count <= TRIAL_SIZE)
            try_request(&request, NULL);
        map_request_clear(&request);
    }
    return 0;
}
