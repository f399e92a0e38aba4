/* The input is what a rank writes to its socket in PMI-1. */
#include "tests/fuzz/pmi_driver.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    return pmi_driver("", data, size);
}
