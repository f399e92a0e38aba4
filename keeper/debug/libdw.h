/* elfutils' libdw, which unwinds stacks and reads debug information. Its licence is the LGPL, so it
 * is loaded at run time, and only by the short-lived process that uses it. */
#ifndef MUSTER_KEEPER_DEBUG_LIBDW_H
#define MUSTER_KEEPER_DEBUG_LIBDW_H

#include <elfutils/libdwfl.h>

#include "transport/protocol/message.h"

#define LIBDW_FUNCTIONS(EACH_ONE)                                                                  \
    EACH_ONE(dwfl_begin)                                                                           \
    EACH_ONE(dwfl_getmodules)                                                                      \
    EACH_ONE(dwfl_report_end)                                                                      \
    EACH_ONE(dwfl_linux_proc_report)                                                               \
    EACH_ONE(dwfl_linux_proc_find_elf)                                                             \
    EACH_ONE(dwfl_standard_find_debuginfo)                                                         \
    EACH_ONE(dwfl_attach_state)                                                                    \
    EACH_ONE(dwfl_getthread_frames)                                                                \
    EACH_ONE(dwfl_thread_state_registers)                                                          \
    EACH_ONE(dwfl_thread_state_register_pc)                                                        \
    EACH_ONE(dwfl_frame_pc)                                                                        \
    EACH_ONE(dwfl_addrmodule)                                                                      \
    EACH_ONE(dwfl_module_info)                                                                     \
    EACH_ONE(dwfl_module_addrname)                                                                 \
    EACH_ONE(dwfl_module_addrdie)                                                                  \
    EACH_ONE(dwfl_module_getsrc)                                                                   \
    EACH_ONE(dwfl_lineinfo)                                                                        \
    EACH_ONE(dwarf_getscopes)                                                                      \
    EACH_ONE(dwarf_getscopes_die)                                                                  \
    EACH_ONE(dwarf_tag)                                                                            \
    EACH_ONE(dwarf_attr_integrate)                                                                 \
    EACH_ONE(dwarf_formstring)                                                                     \
    EACH_ONE(dwarf_formudata)                                                                      \
    EACH_ONE(dwarf_getsrcfiles)                                                                    \
    EACH_ONE(dwarf_filesrc)                                                                        \
    EACH_ONE(elf_memory)

#define LIBDW_MEMBER(name) __typeof__(name) *(name);

struct libdw {
    LIBDW_FUNCTIONS(LIBDW_MEMBER)
};

/* Loads the library that came in the MSG_STACKS request, or the host's own if none came. */
int libdw_load(struct libdw *dw, const struct message *request, struct error *err);

#endif
