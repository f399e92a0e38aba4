/* The largest inputs muster takes. muster(1) lists them under LIMITS. */
#ifndef MUSTER_UTIL_LIMITS_H
#define MUSTER_UTIL_LIMITS_H

enum {
    LIMIT_RANKS = 1 << 22,        /* in one job */
    LIMIT_HOSTS = 100000,         /* in one list, ranges expanded */
    LIMIT_HOST_NAME = 255,        /* bytes */
    LIMIT_JOBS = 65535,           /* in one run: Open MPI 5 keeps 16 bits of the number */
    LIMIT_CPUS = 1 << 16,         /* one more than the highest CPU index */
    LIMIT_GPUS = 256,             /* on one host */
    LIMIT_FILE_BYTES = 16 << 20,  /* a hostfile, rankfile or application file */
    LIMIT_WORDS = 1 << 17,        /* on one line of an application file */
    LIMIT_PROGRAMS = 1 << 16,     /* in one job */
    LIMIT_VARIABLES = 1 << 14,    /* set by options, or by mca-params.conf */
    LIMIT_CLUSTER_NAME = 32,      /* bytes */
    LIMIT_FRAME_BYTES = 32 << 20, /* a frame's head and data together */
    LIMIT_JSON_DEPTH = 2048,      /* of a control message */
    LIMIT_PMI_LINE = 64 << 10,    /* bytes in one PMI request line */
    LIMIT_OUTPUT_LINE = 1 << 20,  /* longer lines go out in pieces */
    LIMIT_KEPT_INPUT = 64 << 20,  /* bytes of stdin that are kept for a restart */
    LIMIT_KEPT_FILES = 256 << 20, /* bytes of shipped and preloaded files, likewise */
    LIMIT_SPOOL_BYTES = 1 << 30,  /* of a detached run's stdout on one host, and of its stderr */
    LIMIT_MIRROR_FILES = 150000,  /* in a directory that is copied to hosts */
    LIMIT_LOGIN_INPUT = 1 << 30,  /* bytes that --detach stores of a login's stdin */
};

#endif
