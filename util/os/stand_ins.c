/* What the statically linked libraries name, and a bare node may lack. The Makefile asks for this
 * file by udev_new, since nothing of muster's own refers to it. */
#include <stdint.h>
#include <stdlib.h>
#include <sys/random.h>

/* A static hwloc refers to libudev, which has no static form. It only asks udev about disks. */
void *udev_new(void);
void *udev_unref(void *udev);
void *udev_device_new_from_subsystem_sysname(void *udev, const char *subsystem, const char *name);
void *udev_device_unref(void *device);
const char *udev_device_get_property_value(void *device, const char *key);

#define UNUSED __attribute__((unused))

void *udev_new(void)
{
    return NULL;
}

void *udev_unref(UNUSED void *udev)
{
    return NULL;
}

void *udev_device_new_from_subsystem_sysname(UNUSED void *udev, UNUSED const char *subsystem,
                                             UNUSED const char *name)
{
    return NULL;
}

void *udev_device_unref(UNUSED void *device)
{
    return NULL;
}

const char *udev_device_get_property_value(UNUSED void *device, UNUSED const char *key)
{
    return NULL;
}

/* libevent names these two, which alone would make the image need glibc 2.36 rather than 2.34. */
__attribute__((visibility("hidden"))) void arc4random_buf(void *buffer, size_t size);
__attribute__((visibility("hidden"))) uint32_t arc4random(void);

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name) */
void arc4random_buf(void *buffer, size_t size)
{
    if (getrandom(buffer, size, 0) != (ssize_t)size)
        abort();
}

uint32_t arc4random(void)
{
    uint32_t number;

    arc4random_buf(&number, sizeof number);
    return number;
}
