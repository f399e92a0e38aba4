/* Finds the message in PMIx_Log()'s arguments. No I/O. */
#ifndef MUSTER_KEEPER_PMIX_LOG_H
#define MUSTER_KEEPER_PMIX_LOG_H

#include <pmix_common.h>

#include "transport/protocol/message.h"

/* The text is borrowed, and empty if there is none. The caller frees the topic. */
struct log_message log_translate(const pmix_info_t data[], size_t count,
                                 const pmix_info_t directives[], size_t directive_count);

#endif
