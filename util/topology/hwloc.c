/* Topologies from hwloc: this machine's, or a described one. */
#include <ctype.h>
#include <errno.h>
#include <hwloc.h>
#include <sched.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "util/alloc.h"
#include "util/limits.h"
#include "util/os/cgroup.h"
#include "util/ranges.h"
#include "util/strv.h"
#include "util/topology/hwloc_devices.h"
#include "util/topology/topology.h"

static hwloc_topology_t start_hwloc(void)
{
    static const char plugins[] = "HWLOC_PLUGINS_PATH";
    CLEANUP_FREE char *saved = xstrdup(getenv(plugins));
    hwloc_topology_t machine;

    /* Plugins find only devices, and loading them costs more than all the rest. */
    setenv(plugins, "", 1);
    if (hwloc_topology_init(&machine) != 0)
        out_of_memory();
    if (saved)
        setenv(plugins, saved, 1);
    else
        unsetenv(plugins);
#if HWLOC_API_VERSION >= 0x00020800
    hwloc_topology_set_flags(machine, HWLOC_TOPOLOGY_FLAG_NO_DISTANCES |
                                          HWLOC_TOPOLOGY_FLAG_NO_MEMATTRS |
                                          HWLOC_TOPOLOGY_FLAG_NO_CPUKINDS);
#endif
    return machine;
}

/* A thread's NUMA domain is the nearest, and the first where there are several kinds of memory. */
static hwloc_obj_t numa_holder(hwloc_obj_t object)
{
    while (object && object->memory_arity == 0)
        object = object->parent;
    return object;
}

static hwloc_obj_t owner_at(hwloc_topology_t machine, hwloc_obj_t thread, enum level level)
{
    static const hwloc_obj_type_t types[LEVEL_COUNT] = {
        [LEVEL_CORE] = HWLOC_OBJ_CORE,       [LEVEL_L1CACHE] = HWLOC_OBJ_L1CACHE,
        [LEVEL_L2CACHE] = HWLOC_OBJ_L2CACHE, [LEVEL_L3CACHE] = HWLOC_OBJ_L3CACHE,
        [LEVEL_PACKAGE] = HWLOC_OBJ_PACKAGE,
    };

    if (level == LEVEL_NUMA)
        return numa_holder(thread);
    hwloc_obj_t owner = hwloc_get_ancestor_obj_by_type(machine, types[level], thread);
    return owner == NULL && level == LEVEL_CORE ? thread : owner;
}

/* Adds the thread to the objects of the one before it, `previous`, or opens new ones. */
static void add_thread(struct topology *topology, hwloc_topology_t machine, hwloc_obj_t thread,
                       hwloc_obj_t previous[LEVEL_COUNT])
{
    for (int level = LEVEL_CORE; level < LEVEL_NODE; level++) {
        hwloc_obj_t owner = owner_at(machine, thread, level);

        if (owner && owner == previous[level])
            topology->objects[level][topology->object_count[level] - 1].count++;
        else if (owner)
            topology_add_object(topology, level, (struct span){topology->thread_count, 1});
        previous[level] = owner;
    }
    topology_add_thread(topology, (int)thread->os_index);
}

static struct topology *convert(hwloc_topology_t machine, hwloc_const_cpuset_t allowed,
                                struct error *err)
{
    struct topology *topology = xcalloc(1, sizeof *topology);
    hwloc_obj_t previous[LEVEL_COUNT] = {0}, thread = NULL;

    while ((thread = hwloc_get_next_obj_by_type(machine, HWLOC_OBJ_PU, thread)))
        if (thread->os_index < LIMIT_CPUS && hwloc_bitmap_isset(allowed, thread->os_index))
            add_thread(topology, machine, thread, previous);
    if (topology->thread_count > 0 && hwloc_get_next_pcidev(machine, NULL))
        topology->described_devices = devices_from_hwloc(machine);
    if (topology->thread_count > 0)
        return topology;
    topology_free(topology);
    error_set(err, "the topology has no CPU that muster may use");
    return NULL;
}

static struct topology *add_quota(struct topology *topology)
{
    if (topology)
        topology->cpu_quota = cgroup_cpu_quota("/proc/self/cgroup", "/sys/fs/cgroup");
    return topology;
}

/* Only for the real machine: HWLOC_SYNTHETIC and HWLOC_XMLFILE describe CPUs that no mask names. */
static struct topology *convert_confined(hwloc_topology_t machine, struct error *err)
{
    hwloc_cpuset_t allowed = must_have(hwloc_bitmap_alloc());
    struct topology *topology = NULL;

    if (hwloc_get_cpubind(machine, allowed, HWLOC_CPUBIND_THREAD) != 0)
        error_set(err, "cannot read this process's CPU affinity: %s", strerror(errno));
    else
        topology = add_quota(convert(machine, allowed, err));
    hwloc_bitmap_free(allowed);
    return topology;
}

static struct topology *discover_with_hwloc(struct error *err)
{
    hwloc_topology_t machine = start_hwloc();
    struct topology *topology = NULL;

    /* This backend visits every CPU in turn, to learn what Linux has already told us. */
    hwloc_topology_set_components(machine, HWLOC_TOPOLOGY_COMPONENTS_FLAG_BLACKLIST, "x86");
    if (getenv("HWLOC_XMLFILE"))
        hwloc_topology_set_io_types_filter(machine, HWLOC_TYPE_FILTER_KEEP_ALL);
    if (hwloc_topology_load(machine) != 0)
        error_set(err, "hwloc cannot read this machine's topology: %s", strerror(errno));
    else if (hwloc_topology_is_thissystem(machine))
        topology = convert_confined(machine, err);
    else
        topology = convert(machine, hwloc_topology_get_allowed_cpuset(machine), err);
    hwloc_topology_destroy(machine);
    return topology;
}

/* Other architectures have quirks that hwloc knows, and its variables change what it finds. */
static bool needs_hwloc(void)
{
#ifdef __x86_64__
    for (char **entry = environ; *entry; entry++)
        if (starts_with(*entry, "HWLOC_"))
            return true;
    return false;
#else
    return true;
#endif
}

static void list_allowed(struct ints *cpus)
{
    cpu_set_t set; /* a machine with more CPUs than this holds gets none listed */

    if (sched_getaffinity(0, sizeof set, &set) < 0)
        return;
    for (int cpu = 0; cpu < CPU_SETSIZE; cpu++)
        if (CPU_ISSET(cpu, &set))
            *APPEND(cpus->items, cpus->count) = cpu;
}

struct topology *topology_discover(struct error *err)
{
    CLEANUP(ints_clear) struct ints allowed = {0};

    if (!needs_hwloc())
        list_allowed(&allowed);
    struct topology *topology = topology_from_sysfs("/sys/devices/system", &allowed);

    return topology ? add_quota(topology) : discover_with_hwloc(err);
}

/* Loads a described machine, and destroys it. `accepted` is whether hwloc took the description. */
static struct topology *load_described(hwloc_topology_t machine, bool accepted, struct error *err)
{
    struct topology *topology = NULL;

    if (accepted && hwloc_topology_load(machine) == 0)
        topology = convert(machine, hwloc_topology_get_allowed_cpuset(machine), err);
    hwloc_topology_destroy(machine);
    return topology;
}

static bool starts_number(const char *description, const char *at)
{
    return isdigit((unsigned char)*at) && (at == description || !isalnum((unsigned char)at[-1]));
}

/* Whether the arities multiply to too many CPUs, or a list of indexes goes too high. This is read
 * before hwloc sets out to build them all, and like hwloc it takes arities in any C base. */
static bool exceeds_cpu_limit(const char *description)
{
    bool in_attributes = false, in_indexes = false;
    double threads = 1;

    for (const char *at = description; *at; at++) {
        if (*at == '(' || *at == ')')
            in_attributes = *at == '(';
        in_indexes = starts_with(at, "indexes=") || (in_indexes && *at != ' ' && *at != ')');
        if (!starts_number(description, at))
            continue;
        if (!in_attributes)
            threads *= (double)strtoul(at, NULL, 0);
        else if (in_indexes && strtoul(at, NULL, 10) >= LIMIT_CPUS)
            return true;
    }
    return threads > LIMIT_CPUS;
}

/* The description with 2 for every greater arity. Those are appended to `arities`. */
static char *model_of(const char *description, struct ints *arities)
{
    struct text text;
    FILE *out = text_open(&text);
    bool in_attributes = false;

    for (const char *at = description; *at;) {
        char *end;
        unsigned long arity = strtoul(at, &end, 0);

        if (*at == '(' || *at == ')')
            in_attributes = *at == '(';
        if (!in_attributes && starts_number(description, at) && arity > 1) {
            *APPEND(arities->items, arities->count) = (int)MIN(arity, LIMIT_CPUS);
            fputc('2', out);
            at = end;
        } else {
            fputc(*at++, out);
        }
    }
    return text_close(&text);
}

/* An object with 2^k threads in the model spans the last k arities. */
static int true_size(int model_size, const struct ints *arities)
{
    int size = 1;

    for (int i = arities->count - 1; model_size > 1 && i >= 0; i--, model_size /= 2)
        size *= arities->items[i];
    return size;
}

static struct topology *scale_up(const struct topology *model, const struct ints *arities)
{
    struct topology *topology = xcalloc(1, sizeof *topology);
    int threads = true_size(model->thread_count, arities);

    for (int level = LEVEL_CORE; level < LEVEL_NODE; level++) {
        int size =
            model->object_count[level] ? true_size(model->objects[level][0].count, arities) : 0;

        for (int first = 0; size && first < threads; first += size)
            topology_add_object(topology, level, (struct span){first, size});
    }
    for (int thread = 0; thread < threads; thread++)
        topology_add_thread(topology, thread);
    return topology;
}

static struct topology *load_synthetic(const char *description, struct error *err)
{
    hwloc_topology_t machine = start_hwloc();
    /* hwloc accepts a level of memory-side caches, and then aborts on it. */
    bool accepted = !strcasestr(description, "memca") && !strcasestr(description, "memory-") &&
                    hwloc_topology_set_synthetic(machine, description) == 0;

    return load_described(machine, accepted, err);
}

/* hwloc's time grows with the cube of the CPUs, so it builds only a small model of a regular
 * machine. */
struct topology *topology_from_synthetic(const char *description, struct error *err)
{
    if (exceeds_cpu_limit(description)) {
        error_set(err, "'%.200s' goes beyond %d CPUs, the limit", description, LIMIT_CPUS);
        return NULL;
    }
    error_set(err, "'%.200s' is not an hwloc description such as 'package:2 numa:1 core:12 pu:2'",
              description);
    if (strstr(description, "indexes="))
        return load_synthetic(description, err);
    CLEANUP(ints_clear) struct ints arities = {0};
    CLEANUP_FREE char *small = model_of(description, &arities);
    struct topology *model = load_synthetic(small, err),
                    *topology = model ? scale_up(model, &arities) : NULL;

    topology_free(model);
    return topology;
}

struct topology *topology_from_xml(const char *xml, struct error *err)
{
    hwloc_topology_t machine = start_hwloc();
    CLEANUP(strv_clear) struct strv pieces = {0};

    /* hwloc's own parser knows neither a byte order mark before the first tag nor CRLF. */
    strv_split(&pieces, strchrnul(xml, '<'), "\r");
    CLEANUP_FREE char *plain = strv_join(&pieces, "");
    int status = hwloc_topology_set_xmlbuffer(machine, plain, (int)strlen(plain) + 1);
    hwloc_topology_set_io_types_filter(machine, HWLOC_TYPE_FILTER_KEEP_ALL);
    error_set(err, "hwloc cannot read this XML; make it with: lstopo --of xml");

    return load_described(machine, status == 0, err);
}
