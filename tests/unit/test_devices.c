/* GPUs and network cards, from model-written listings of the kernel's files. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>
#include <sys/stat.h>
#undef fail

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

/* `printed` is the output of nvidia-smi -L. A GPU is spelled as a rank's variable would name it. */
static void check_with(const char *listing, const char *printed, const char *variables,
                       const char *expected)
{
    char *path = xasprintf("tests/unit/devices/%s", listing);
    struct devices devices = {0};
    struct strv env = {0};
    struct text text;

    discover(&devices, path);
    devices_add_listing(&devices, printed);
    strv_split(&env, variables, " ");
    devices_narrow(&devices, &env);
    fputs(gpu_vendor_name(devices.vendor), text_open(&text));
    for (int i = 0; i < devices.gpu_count; i++) {
        CLEANUP_FREE char *selector = devices_selector(&devices, i);

        fprintf(text.file, devices.gpus[i].is_withheld ? " -" : " %.8s@%s", selector,
                devices.gpus[i].cpus);
    }
    for (int i = 0; i < devices.card_count; i++)
        fprintf(text.file, " %s@%s", devices.cards[i].name, devices.cards[i].cpus);
    assert_string_equal(text_close(&text), expected);
    free(text.bytes);
    strv_clear(&env);
    devices_clear(&devices);
    free(path);
}

static void check(const char *listing, const char *variables, const char *expected)
{
    check_with(listing, "", variables, expected);
}

#define CARDS " mlx5_0@8-15 eno1@0-7"

/* The third is outside the device cgroup, and the display chip is no GPU. */
static void nvidia(void **state)
{
    (void)state;
    check("nvidia", "", "NVIDIA 0@8-15 1@8-15 - 2@0-7" CARDS);
    check("nvidia", "CUDA_VISIBLE_DEVICES=2,0", "NVIDIA 0@8-15 - - 2@0-7" CARDS);
    check("nvidia", "CUDA_VISIBLE_DEVICES=GPU-bb,7,0", "NVIDIA - 1@8-15 - -" CARDS);
    check("nvidia", "CUDA_VISIBLE_DEVICES=", "NVIDIA - - - -" CARDS);
    check("nvidia", "CUDA_VISIBLE_DEVICES=MIG-1234", "NVIDIA - - - - MIG-1234@" CARDS);
}

static void mig_instances_take_the_place_of_their_gpu(void **state)
{
    const char *printed = "GPU 0: A100 (UUID: GPU-aaaa)\nGPU 1: A100 (UUID: GPU-bbbb)\n"
                          "GPU 2: A100 (UUID: GPU-dddd)\n"
                          "  MIG 3g.20gb     Device  0: (UUID: MIG-1111)\n"
                          "  MIG 3g.20gb     Device  1: (UUID: MIG-2222)\n";

    (void)state;
    check_with("nvidia", printed, "",
               "NVIDIA GPU-aaaa@8-15 GPU-bbbb@8-15 - - MIG-1111@0-7 MIG-2222@0-7" CARDS);
    check_with("nvidia", printed, "CUDA_VISIBLE_DEVICES=2",
               "NVIDIA - - - - MIG-1111@0-7 MIG-2222@0-7" CARDS);
    check_with("nvidia", printed, "CUDA_VISIBLE_DEVICES=MIG-2222",
               "NVIDIA - - - - - MIG-2222@0-7" CARDS);
}

static void sandboxes_show_only_device_files_or_the_tool(void **state)
{
    (void)state;
    check("sandbox", "", "NVIDIA 0@ 1@");
    check_with("sandbox", "Failed to initialize NVML: Unknown Error\n", "", "NVIDIA 0@ 1@");
    check_with("wsl", "GPU 0: RTX (UUID: GPU-aaaa)\r\nGPU 1: RTX (UUID: GPU-bbbb)\r\n",
               "CUDA_VISIBLE_DEVICES=GPU-bbbb", "NVIDIA - 1@");
    check("wsl", "", "NVIDIA");
}

/* ROCm's order is not that of the bus, and the second has no UUID. */
static void amd(void **state)
{
    (void)state;
    check("amd", "", "AMD 1@0-7 0@8-15");
    check("amd", "ROCR_VISIBLE_DEVICES=0", "AMD - 0@8-15");
    check("amd", "ROCR_VISIBLE_DEVICES=1,0 HIP_VISIBLE_DEVICES=0", "AMD 1@0-7 -");
}

static void partitions_that_share_a_uuid_stay_apart(void **state)
{
    (void)state;
    check("amd-partitions", "", "AMD 0@0-7 1@0-7 2@8-15 3@8-15");
    check("amd-partitions", "ROCR_VISIBLE_DEVICES=1,3", "AMD - 1@0-7 - 3@8-15");
}

static void an_integrated_gpu_counts_only_alone(void **state)
{
    (void)state;
    check("ryzen", "", "AMD 0@");
    check("ryzen-and-arc", "", "Intel 0@0-7");
    check("ryzen-and-radeon", "", "AMD 1@");
    check("ryzen-and-radeon", "ROCR_VISIBLE_DEVICES=0", "AMD -");
    check("ryzen-and-radeon", "ROCR_VISIBLE_DEVICES=0,1", "AMD 1@");
}

/* The listing has an integrated GPU too, which comes first only in PCI order. */
static void intel(void **state)
{
    (void)state;
    check("intel", "", "Intel 0@0-7 1@8-15");
    check("intel", "ZE_AFFINITY_MASK=1.0,1.1", "Intel - 1@8-15");
    check("intel", "ZE_AFFINITY_MASK=1 ZE_ENABLE_PCI_ID_DEVICE_ORDER=1", "Intel 0@0-7 -");
}

static void each_tile_is_a_gpu(void **state)
{
    (void)state;
    check("intel-tiles", "", "Intel 0@0-7 1@0-7 2@8-15 3@8-15");
    check("intel-tiles", "ZE_AFFINITY_MASK=1", "Intel - 1@0-7 - -");
    check("intel-tiles", "ZE_AFFINITY_MASK=1.0", "Intel - - 2@8-15 -");
    check("intel-tiles", "ZE_AFFINITY_MASK=1 ZE_FLAT_DEVICE_HIERARCHY=COMPOSITE",
          "Intel - - 2@8-15 3@8-15");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(nvidia),
        cmocka_unit_test(mig_instances_take_the_place_of_their_gpu),
        cmocka_unit_test(sandboxes_show_only_device_files_or_the_tool),
        cmocka_unit_test(amd),
        cmocka_unit_test(partitions_that_share_a_uuid_stay_apart),
        cmocka_unit_test(an_integrated_gpu_counts_only_alone),
        cmocka_unit_test(intel),
        cmocka_unit_test(each_tile_is_a_gpu),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
