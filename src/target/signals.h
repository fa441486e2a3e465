/*
 * The one signal policy of the commands. SIGINT, SIGTERM, SIGQUIT and SIGHUP are the ending
 * signals: a command that collects something stops on each of them alike, and keeps its result.
 * Under nohup, SIGHUP is none. The library never calls this.
 */
#pragma once

#include <semaphore.h>
#include <signal.h>

#include "base/error.h"

/* Makes `signals` the set of ending signals. */
void st_ending_signals(sigset_t *signals);

/*
 * Blocks the signals, and returns a signalfd for them that never waits, or -1. Call it before any
 * thread starts. A signal that is not read takes its course when st_release_signals unblocks it.
 * It also stops ignoring SIGCHLD, so that our children leave a status.
 */
int st_catch_signals(const sigset_t *signals, struct st_error *err);
void st_release_signals(const sigset_t *signals, int signal_fd);

/* Reads a signal that has come, and returns its number; or 0. */
int st_take_signal(int signal_fd);

/*
 * For a command that waits on a semaphore, which a signalfd cannot post. Each ending signal and
 * SIGCHLD then posts it. NULL puts the earlier actions back, if any were replaced.
 */
void st_post_on_signals(sem_t *semaphore);

/* Whether one has posted that semaphore. */
bool st_ending_signal_came(void);

/*
 * For a command that reads a stream, which cannot be read again: SIGHUP and SIGQUIT end the stream,
 * and take their course at exit, when the result is written. The other two still cancel it.
 */
void st_end_streams_on_hangup(void);
