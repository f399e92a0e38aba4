#include "transport/dial/carrier.h"

#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "transport/dial/tail.h"

bool carrier_ended(struct carrier *carrier, struct ending *ending)
{
    int status;

    *ending = (struct ending){.outcome = OUTCOME_UNKNOWN};
    if (carrier->session)
        return session_ended(carrier->session, ending);
    bool ended = child_ended(carrier->child, &status);

    last_words(child_said(carrier->child), &ending->why);
    if (!ended)
        return false;
    ending->outcome = OUTCOME_EXITED;
    ending->status = WEXITSTATUS(status);
    if (WIFSIGNALED(status)) {
        const char *name = sigabbrev_np(WTERMSIG(status));

        snprintf(ending->signal, sizeof ending->signal, "%s", name ? name : "RT");
    }
    return true;
}

void carrier_release(struct carrier *carrier, enum farewell farewell)
{
    if (carrier->stream >= 0)
        close(carrier->stream);
    child_release(carrier->child, farewell);
    session_free(carrier->session);
    *carrier = NO_CARRIER;
}
