/* The thread that hears what any hub process announces with NOTIFY, and wakes visits for it. */
#pragma once

/* Takes the hub, and returns when that stops. */
void *listener_run(void *context);
