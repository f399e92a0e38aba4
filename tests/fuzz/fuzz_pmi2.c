/* The input is what a rank writes to its socket in PMI-2. */
#include "tests/fuzz/pmi_driver.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    return pmi_driver("cmd=init pmi_version=2 pmi_subversion=0\n", data, size);
}
