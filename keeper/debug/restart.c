#include "keeper/debug/restart.h"

#include <elf.h>
#include <errno.h>
#include <stdlib.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/user.h>

/* A call that fails with EINTR has done nothing, except close(), which has closed. */
#if defined(__x86_64__)

enum {
    ERESTARTNOHAND = 514, /* the kernel's own result for "again, unless a handler runs" */
    CODE_32_BIT = 0x23,
    CLOSE_32_BIT = 6
};

struct kernel_text restart_interrupted_call(pid_t thread, int signal)
{
    struct user_regs_struct now;

    (void)signal;
    if (ptrace(PTRACE_GETREGS, thread, NULL, &now) < 0 || (long)now.orig_rax < 0 ||
        (long)now.rax != -EINTR ||
        now.orig_rax == (now.cs == CODE_32_BIT ? CLOSE_32_BIT : SYS_close))
        return (struct kernel_text){""};
    now.rax = (unsigned long)-ERESTARTNOHAND;
    ptrace(PTRACE_SETREGS, thread, NULL, &now);
    return file_read_kernel("/proc/%d/syscall", thread);
}

struct last_call restart_last_call(pid_t thread)
{
    struct user_regs_struct now;

    return ptrace(PTRACE_GETREGS, thread, NULL, &now) < 0
               ? (struct last_call){.number = -1}
               : (struct last_call){(long)now.orig_rax, now.rdi};
}

#elif defined(__aarch64__)

static const unsigned SVC_0 = 0xd4000001; /* the instruction that makes a call */

static bool awaits_handler(pid_t thread, int signal)
{
    unsigned long pending = process_status(thread, "SigPnd", 16) |
                            process_status(thread, "ShdPnd", 16) |
                            (signal ? 1UL << (signal - 1) : 0);

    return pending & process_status(thread, "SigCgt", 16) & ~process_status(thread, "SigBlk", 16);
}

/* Returns /proc/THREAD/syscall for the finished call, whose result has overwritten its first
 * argument. The kernel keeps that argument, but shows it only while the thread has a call number,
 * which is cleared before the stop. So the number is set again for a moment. */
static struct kernel_text read_original_call(pid_t thread, int number)
{
    struct iovec setting = {&number, sizeof number};

    ptrace(PTRACE_SETREGSET, thread, (long)NT_ARM_SYSTEM_CALL, &setting);
    struct kernel_text call = file_read_kernel("/proc/%d/syscall", thread);

    number = -1;
    ptrace(PTRACE_SETREGSET, thread, (long)NT_ARM_SYSTEM_CALL, &setting);
    return call;
}

/* Reads the registers, and returns whether the last instruction was a system call. */
static bool follows_call(pid_t thread, struct user_regs_struct *now)
{
    struct iovec registers = {now, sizeof *now};

    return ptrace(PTRACE_GETREGSET, thread, (long)NT_PRSTATUS, &registers) == 0 &&
           registers.iov_len == sizeof *now &&
           (unsigned)ptrace(PTRACE_PEEKTEXT, thread, now->pc - sizeof SVC_0, NULL) == SVC_0;
}

static struct last_call parse_call(struct kernel_text call)
{
    char *rest;
    long number = strtol(call.text, &rest, 10);

    return (struct last_call){rest == call.text ? -1 : number, strtoul(rest, NULL, 16)};
}

/* Here the kernel has decided before the stop, so the thread is put back by one instruction. */
struct kernel_text restart_interrupted_call(pid_t thread, int signal)
{
    struct user_regs_struct now;

    if (!follows_call(thread, &now) || (long)now.regs[0] != -EINTR || now.regs[8] == SYS_close ||
        awaits_handler(thread, signal))
        return (struct kernel_text){""};
    struct kernel_text call = read_original_call(thread, (int)now.regs[8]);

    if (parse_call(call).number < 0)
        return (struct kernel_text){""};
    now.regs[0] = parse_call(call).argument;
    now.pc -= sizeof SVC_0;
    ptrace(PTRACE_SETREGSET, thread, (long)NT_PRSTATUS, &(struct iovec){&now, sizeof now});
    return call;
}

struct last_call restart_last_call(pid_t thread)
{
    struct user_regs_struct now;

    return follows_call(thread, &now) ? parse_call(read_original_call(thread, (int)now.regs[8]))
                                      : (struct last_call){.number = -1};
}

#else

struct kernel_text restart_interrupted_call(pid_t thread, int signal)
{
    (void)thread, (void)signal;
    return (struct kernel_text){""};
}

struct last_call restart_last_call(pid_t thread)
{
    (void)thread;
    return (struct last_call){.number = -1};
}

#endif
