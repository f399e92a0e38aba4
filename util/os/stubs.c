/* Stubs for what the statically linked libraries call and a host may lack. The Makefile asks for
 * this file by udev_new, since nothing of muster's own refers to it. */
#include <stdint.h>
#include <stdlib.h>
#include <sys/random.h>

static void *return_null(void)
{
    return NULL;
}

/* A static hwloc refers to libudev, which has no static form. It only asks udev about disks. */
void *udev_new(void) __attribute__((alias("return_null")));
void *udev_unref(void) __attribute__((alias("return_null")));
void *udev_device_new_from_subsystem_sysname(void) __attribute__((alias("return_null")));
void *udev_device_unref(void) __attribute__((alias("return_null")));
void *udev_device_get_property_value(void) __attribute__((alias("return_null")));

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
