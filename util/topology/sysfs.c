/* Finds a host's GPUs and network cards in /proc and /sys, with no vendor's library. */
#include <glob.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "util/alloc.h"
#include "util/file.h"
#include "util/topology/devices.h"

/* What follows `key` on its line; "" if there is none. */
static const char *value_after(const struct kernel_text *file, const char *key)
{
    for (const char *line = file->text; *line; line += strcspn(line, "\n"), line += *line == '\n')
        if (starts_with(line, key))
            return line + strlen(key) + strspn(line + strlen(key), " \t");
    return "";
}

static glob_t find_all(const char *root, const char *pattern)
{
    CLEANUP_FREE char *full = xasprintf("%s%s", root, pattern);
    glob_t found;

    glob(full, 0, NULL, &found);
    return found;
}

/* A device cgroup shows in access(), which unlike open() does not wake the GPU. */
static bool can_open(const char *root, const char *stem, long minor)
{
    char path[PATH_MAX];

    snprintf(path, sizeof path, "%s/dev/%s%ld", root, stem, minor);
    return access(path, R_OK | W_OK) == 0;
}

static void add_gpu(struct devices *devices, enum gpu_vendor vendor, const char *root,
                    struct device gpu, int *count)
{
    struct kernel_text cpus =
        file_read_kernel("%s/sys/bus/pci/devices/%s/local_cpulist", root, gpu.bus);

    gpu.cpus = cpus.text;
    gpu.number = gpu.is_withheld ? -1 : (*count)++;
    devices_add_gpu(devices, vendor, gpu);
}

/* The driver makes its device files on first use, so until then their absence says nothing. */
static void find_nvidia(struct devices *devices, const char *root)
{
    glob_t found = find_all(root, "/proc/driver/nvidia/gpus/*"),
           control = find_all(root, "/dev/nvidiactl");
    int count = 0;

    for (size_t i = 0; i < found.gl_pathc; i++) {
        struct kernel_text facts = file_read_kernel("%s/information", found.gl_pathv[i]);
        long minor = strtol(value_after(&facts, "Device Minor:"), NULL, 10);
        char uuid[64] = "";
        bool has_uuid =
            sscanf(value_after(&facts, "GPU UUID:"), "%63s", uuid) == 1 && !strchr(uuid, '?');
        bool is_withheld = starts_with(value_after(&facts, "GPU Excluded:"), "Yes") ||
                           (control.gl_pathc && !can_open(root, "nvidia", minor));

        add_gpu(devices, VENDOR_NVIDIA, root,
                (struct device){basename(found.gl_pathv[i]), has_uuid ? uuid : NULL,
                                .is_withheld = is_withheld},
                &count);
    }
    globfree(&control);
    globfree(&found);
}

static unsigned long long property(const struct kernel_text *facts, const char *key)
{
    return strtoull(value_after(facts, key), NULL, 10);
}

/* ROCm numbers GPUs in the order of the KFD nodes, some of which are CPUs. */
static void find_amd(struct devices *devices, const char *root)
{
    CLEANUP(globfree) glob_t nodes = find_all(root, "/sys/class/kfd/kfd/topology/nodes/*");
    int count = 0;

    for (size_t node = 0; node < nodes.gl_pathc; node++) {
        struct kernel_text facts =
            file_read_kernel("%s/sys/class/kfd/kfd/topology/nodes/%zu/properties", root, node);
        unsigned location = (unsigned)property(&facts, "location_id ");
        char bus[32], uuid[32];

        snprintf(bus, sizeof bus, "%04llx:%02x:%02x.%x", property(&facts, "domain "), location >> 8,
                 location >> 3 & 0x1f, location & 7);
        snprintf(uuid, sizeof uuid, "GPU-%016llx", property(&facts, "unique_id "));
        if (property(&facts, "simd_count "))
            add_gpu(devices, VENDOR_AMD, root,
                    (struct device){bus, property(&facts, "unique_id ") ? uuid : NULL,
                                    .is_withheld =
                                        !can_open(root, "dri/renderD",
                                                  (long)property(&facts, "drm_render_minor "))},
                    &count);
    }
}

/* The first name in a folder of the device's, or "". */
static struct kernel_text first_name(const char *device, const char *pattern)
{
    CLEANUP(globfree) glob_t found = find_all(device, pattern);
    struct kernel_text name;

    snprintf(name.text, sizeof name.text, "%s", found.gl_pathc ? basename(found.gl_pathv[0]) : "");
    return name;
}

/* Skips the GPU on bus 0, which is the processor's integrated graphics. */
static void consider_intel(struct devices *devices, const char *root, const char *device,
                           int *count)
{
    struct kernel_text render = first_name(device, "/drm/renderD*");

    if (render.text[0] && strcmp(file_read_kernel("%s/vendor", device).text, "0x8086") == 0 &&
        !starts_with(basename(device), "0000:00:"))
        add_gpu(devices, VENDOR_INTEL, root,
                (struct device){basename(device),
                                .is_withheld =
                                    !can_open(root, "dri/renderD",
                                              strtol(render.text + strlen("renderD"), NULL, 10))},
                count);
}

static void consider_card(struct devices *devices, const char *device)
{
    struct kernel_text name = first_name(device, "/infiniband/*"),
                       cpus = file_read_kernel("%s/local_cpulist", device);

    if (name.text[0] == '\0')
        name = first_name(device, "/net/*");
    if (name.text[0])
        devices_add_card(devices,
                         (struct device){basename(device), name.text, cpus.text, 0, false});
}

void devices_discover(struct devices *devices, const char *root)
{
    CLEANUP(globfree) glob_t found = find_all(root, "/sys/bus/pci/devices/*");
    int intel_count = 0;

    find_nvidia(devices, root);
    find_amd(devices, root);
    for (size_t i = 0; i < found.gl_pathc; i++) {
        struct kernel_text class = file_read_kernel("%s/class", found.gl_pathv[i]);

        if (starts_with(class.text, "0x03"))
            consider_intel(devices, root, found.gl_pathv[i], &intel_count);
        else if (starts_with(class.text, "0x02") || starts_with(class.text, "0x0c06"))
            consider_card(devices, found.gl_pathv[i]);
    }
    devices_sort(devices);
}
