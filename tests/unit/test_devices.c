/* GPUs and network cards, from model-written listings of the kernel's files. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>
#undef fail

#include "keeper/run/run_files.h"
#include "util/alloc.h"
#include "util/path.h"
#include "util/topology/devices.h"

/* A listing has each file's text under a line "== PATH". */
static void discover(struct devices *devices, const char *listing)
{
    char root[] = "/tmp/muster-unit-XXXXXX", line[256];
    FILE *in = fopen(listing, "re"), *out = NULL;

    assert_non_null(in);
    assert_non_null(mkdtemp(root));
    while (fgets(line, sizeof line, in)) {
        if (!starts_with(line, "== ")) {
            fputs(line, out ? out : stdout);
            continue;
        }
        char *path = xasprintf("%s%.*s", root, (int)strcspn(line + 3, "\n"), line + 3),
             *folder = path_folder(path);

        if (out)
            fclose(out);
        path_make_folders(folder, S_IRWXU);
        assert_non_null(out = fopen(path, "we"));
        free(folder);
        free(path);
    }
    if (out)
        fclose(out);
    fclose(in);
    devices_discover(devices, root);
    remove_tree(root);
}

static void check(const char *listing, const char *variables, const char *expected)
{
    char *path = xasprintf("tests/unit/devices/%s", listing);
    struct devices devices = {0};
    struct strv env = {0};
    struct text text;

    discover(&devices, path);
    strv_split(&env, variables, " ");
    devices_narrow(&devices, &env);
    fputs(gpu_vendor_name(devices.vendor), text_open(&text));
    for (const struct device *at = devices.gpus; at < devices.gpus + devices.gpu_count; at++)
        fprintf(text.file, at->is_withheld ? " -" : " %.8s@%s", at->name, at->cpus);
    for (int i = 0; i < devices.card_count; i++)
        fprintf(text.file, " %s@%s", devices.cards[i].name, devices.cards[i].cpus);
    assert_string_equal(text_close(&text), expected);
    free(text.bytes);
    strv_clear(&env);
    devices_clear(&devices);
    free(path);
}

/* The third is outside the device cgroup, and the display chip is no GPU. */
static void nvidia(void **state)
{
    (void)state;
    check("nvidia", "", "NVIDIA GPU-aaaa@8-15 GPU-bbbb@8-15 - GPU-dddd@0-7 mlx5_0@8-15 eno1@0-7");
    check("nvidia", "CUDA_VISIBLE_DEVICES=2,0",
          "NVIDIA GPU-aaaa@8-15 - - GPU-dddd@0-7 mlx5_0@8-15 eno1@0-7");
    check("nvidia", "CUDA_VISIBLE_DEVICES=GPU-bb,7,0",
          "NVIDIA - GPU-bbbb@8-15 - - mlx5_0@8-15 eno1@0-7");
    check("nvidia", "CUDA_VISIBLE_DEVICES=", "NVIDIA - - - - mlx5_0@8-15 eno1@0-7");
    check("nvidia", "CUDA_VISIBLE_DEVICES=MIG-1234",
          "NVIDIA - - - - MIG-1234@ mlx5_0@8-15 eno1@0-7");
}

/* ROCm's order is not that of the bus, and the second has no UUID. */
static void amd(void **state)
{
    (void)state;
    check("amd", "", "AMD 1@0-7 GPU-0000@8-15");
    check("amd", "ROCR_VISIBLE_DEVICES=0", "AMD - GPU-0000@8-15");
    check("amd", "ROCR_VISIBLE_DEVICES=1,0 HIP_VISIBLE_DEVICES=0", "AMD 1@0-7 -");
}

static void intel(void **state)
{
    (void)state;
    check("intel", "", "Intel 0@0-7 1@8-15");
    check("intel", "ZE_AFFINITY_MASK=1.0,1.1", "Intel - 1@8-15");
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(nvidia), cmocka_unit_test(amd),
                                       cmocka_unit_test(intel)};

    return cmocka_run_group_tests(tests, NULL, NULL);
}
