/* Access to tracefs, for any thread. */
#pragma once

/* A directory descriptor of tracefs, which the caller borrows, or -1 with errno set. Where tracefs
 * is not mounted, this makes a mount that nobody else sees. */
int tracefs_open(void);
