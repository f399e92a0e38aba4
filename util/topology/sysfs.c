/* Finds a host's GPUs and network cards in /proc, /sys and /dev, with no vendor's library. */
#include <glob.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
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

/* The partitions of an AMD GPU have function numbers of their own, but only function 0 exists. */
static void add_gpu(struct devices *devices, enum gpu_vendor vendor, const char *root,
                    struct device gpu, int *count)
{
    struct kernel_text cpus =
        file_read_kernel("%s/sys/bus/pci/devices/%s/local_cpulist", root, gpu.bus);

    if (cpus.text[0] == '\0')
        cpus = file_read_kernel("%s/sys/bus/pci/devices/%.*s.0/local_cpulist", root,
                                (int)strcspn(gpu.bus, "."), gpu.bus);
    gpu.cpus = cpus.text;
    gpu.number = gpu.is_withheld ? -1 : (*count)++;
    devices_add_gpu(devices, vendor, gpu);
}

/* gVisor and LXD show the device files, but not the driver's entries in /proc. */
static void find_nvidia_files(struct devices *devices, const char *root)
{
    CLEANUP(globfree) glob_t found = find_all(root, "/dev/nvidia[0-9]*");
    int count = 0;

    for (size_t i = 0; i < found.gl_pathc; i++)
        if (access(found.gl_pathv[i], R_OK | W_OK) == 0)
            devices_add_gpu(devices, VENDOR_NVIDIA, (struct device){"", NULL, "", count++, false});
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
        bool has_uuid = sscanf(value_after(&facts, "GPU UUID:"), "%63s", uuid) == 1 &&
                        starts_with(uuid, "GPU-") && !strchr(uuid, '?');
        bool is_withheld = starts_with(value_after(&facts, "GPU Excluded:"), "Yes") ||
                           (control.gl_pathc && !can_open(root, "nvidia", minor));

        add_gpu(devices, VENDOR_NVIDIA, root,
                (struct device){basename(found.gl_pathv[i]), has_uuid ? uuid : NULL,
                                .is_withheld = is_withheld},
                &count);
    }
    if (found.gl_pathc == 0)
        find_nvidia_files(devices, root);
    globfree(&control);
    globfree(&found);
}

static unsigned long long property(const struct kernel_text *facts, const char *key)
{
    return strtoull(value_after(facts, key), NULL, 10);
}

/* The kernel does not say so directly, but the graphics of Ryzen and its like have versions of
 * their own. */
static bool is_integrated_amd(const struct kernel_text *facts)
{
    static const unsigned versions[] = {80001,  90002,  90009,  90012, 100103,
                                        100303, 100305, 100306, 110003};
    unsigned long long version = property(facts, "gfx_target_version ");
    bool is_listed = version / 100 == 1105;

    for (int i = 0; i < COUNT_OF(versions); i++)
        is_listed |= version == versions[i];
    return is_listed;
}

/* ROCm numbers GPUs in the order of the KFD nodes, some of which are CPUs. Returns how many
 * integrated ones it has left out. */
static int find_amd(struct devices *devices, const char *root, bool takes_integrated)
{
    CLEANUP(globfree) glob_t nodes = find_all(root, "/sys/class/kfd/kfd/topology/nodes/*");
    int count = 0, left_out = 0;

    for (size_t node = 0; node < nodes.gl_pathc; node++) {
        struct kernel_text facts =
            file_read_kernel("%s/sys/class/kfd/kfd/topology/nodes/%zu/properties", root, node);
        unsigned location = (unsigned)property(&facts, "location_id ");
        bool is_open = can_open(root, "dri/renderD", (long)property(&facts, "drm_render_minor "));
        char bus[32], uuid[32];

        if (property(&facts, "simd_count ") == 0)
            continue;
        if (is_integrated_amd(&facts) && !takes_integrated) {
            count += is_open;
            left_out += is_open;
            continue;
        }
        snprintf(bus, sizeof bus, "%04llx:%02x:%02x.%x", property(&facts, "domain "), location >> 8,
                 location >> 3 & 0x1f, location & 7);
        snprintf(uuid, sizeof uuid, "GPU-%016llx", property(&facts, "unique_id "));
        add_gpu(devices, VENDOR_AMD, root,
                (struct device){bus, property(&facts, "unique_id ") ? uuid : NULL,
                                .is_withheld = !is_open},
                &count);
    }
    return left_out;
}

/* The first name in a folder of the device's, or "". */
static struct kernel_text first_name(const char *device, const char *pattern)
{
    CLEANUP(globfree) glob_t found = find_all(device, pattern);
    struct kernel_text name;

    snprintf(name.text, sizeof name.text, "%s", found.gl_pathc ? basename(found.gl_pathv[0]) : "");
    return name;
}

/* The xe driver has a folder for each tile, and i915 one for each tile's engines. */
static int count_tiles(const char *device)
{
    CLEANUP(globfree) glob_t xe = find_all(device, "/tile[0-9]");
    CLEANUP(globfree) glob_t i915 = find_all(device, "/drm/card*/gt/gt[0-9]");

    return (int)MAX(1, xe.gl_pathc ? xe.gl_pathc : i915.gl_pathc);
}

/* Level Zero makes a device of each tile. The GPU on bus 0 is the processor's integrated graphics;
 * returns whether this was it. */
static bool consider_intel(struct devices *devices, const char *root, const char *device,
                           int *count)
{
    struct kernel_text render = first_name(device, "/drm/renderD*");

    if (render.text[0] == '\0' || strcmp(file_read_kernel("%s/vendor", device).text, "0x8086") != 0)
        return false;
    bool is_open = can_open(root, "dri/renderD", strtol(render.text + strlen("renderD"), NULL, 10));

    if (starts_with(basename(device), "0000:00:"))
        return is_open;
    for (int tiles = count_tiles(device); tiles > 0; tiles--)
        add_gpu(devices, VENDOR_INTEL, root,
                (struct device){basename(device), .is_withheld = !is_open}, count);
    return false;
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
    int intel_count = 0, integrated[VENDOR_COUNT] = {0};

    find_nvidia(devices, root);
    integrated[VENDOR_AMD] = find_amd(devices, root, false);
    for (size_t i = 0; i < found.gl_pathc; i++) {
        struct kernel_text class = file_read_kernel("%s/class", found.gl_pathv[i]);

        if (starts_with(class.text, "0x03"))
            integrated[VENDOR_INTEL] +=
                consider_intel(devices, root, found.gl_pathv[i], &intel_count);
        else if (starts_with(class.text, "0x02") || starts_with(class.text, "0x0c06"))
            consider_card(devices, found.gl_pathv[i]);
    }
    if (devices->gpu_count == 0 && integrated[VENDOR_AMD])
        integrated[VENDOR_AMD] = find_amd(devices, root, true);
    devices->integrated = integrated[devices->vendor];
    devices_sort(devices);
}

static bool knows_nvidia_buses(const struct devices *devices)
{
    return devices->gpu_count && devices->vendor == VENDOR_NVIDIA && devices->gpus[0].bus[0];
}

bool devices_want_listing(const struct devices *devices, const char *root)
{
    const char *pattern = "/proc/driver/nvidia/capabilities/gpu*/mig/gi*";
    CLEANUP(globfree) glob_t instances = find_all(root, pattern);

    return !knows_nvidia_buses(devices) || instances.gl_pathc > 0;
}

/* The lines are "GPU 0: MODEL (UUID: GPU-...)", and below each any "  MIG ... (UUID: MIG-...)". */
static void read_listing(const char *text, struct strv *uuids)
{
    for (const char *at = text; (at = strstr(at, "(UUID: "));) {
        at += strlen("(UUID: ");
        if (starts_with(at, "GPU-") || (starts_with(at, "MIG-") && uuids->count > 0))
            strv_take(uuids, xstrndup(at, strcspn(at, ") \r\n")));
    }
}

static void add_instance(struct devices *devices, int number, const char *uuid)
{
    for (int i = 0; i < devices->gpu_count; i++) {
        struct device whole = devices->gpus[i];

        if (whole.number == number && !is_mig_instance(&whole)) {
            devices->gpus[i].is_withheld = true;
            devices_add_gpu(devices, VENDOR_NVIDIA,
                            (struct device){whole.bus, uuid, whole.cpus, number, false});
        }
    }
}

/* nvidia-smi counts the GPUs that can be opened in PCI order, as their numbers do. */
void devices_add_listing(struct devices *devices, const char *text)
{
    CLEANUP(strv_clear) struct strv uuids = {0};

    read_listing(text, &uuids);
    if (uuids.count > 0 && !knows_nvidia_buses(devices)) {
        devices_drop_gpus(devices);
        for (int i = 0; i < uuids.count; i++)
            if (starts_with(uuids.items[i], "GPU-"))
                devices_add_gpu(devices, VENDOR_NVIDIA,
                                (struct device){"", uuids.items[i], "", devices->gpu_count, false});
    }
    for (int i = 0, number = -1; i < uuids.count; i++) {
        if (starts_with(uuids.items[i], "GPU-"))
            number++;
        else
            add_instance(devices, number, uuids.items[i]);
    }
}
