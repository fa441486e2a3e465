/*
 * Writing our trace file. One thread at a time.
 *
 * The file grows in place by whole chunks, one each second at least while batches come, so that
 * it is readable if the process dies. The first failure sticks, and st_trace_writer_close tells it.
 */
#pragma once

#include "base/error.h"
#include "tools/trace/lib/batch.h"
#include "tools/trace/lib/file/layout.h"

struct st_trace_writer;

/* `facts` is a set of enum st_file_fact; those that a batch shows to be true are added to it. */
struct st_trace_writer *st_trace_writer_open(const char *path, unsigned xlen, unsigned facts,
                                             struct st_error *err);

/*
 * All batches have one code, whose blocks are within ST_MAX_FILE_BLOCK. A batch has at most
 * ST_MAX_FILE_DETAILS blocks, accesses and writes each. `first_index` and the accesses' `step` are
 * not used. False once the writer has failed.
 */
bool st_trace_writer_add(struct st_trace_writer *writer, const struct st_batch *batch);

/* Notes an ELF file, its fingerprint and the address of its first segment, for the batches from
 * here on. */
void st_trace_writer_note_load(struct st_trace_writer *writer, const char *path, uint64_t address);

/* Notes how the run ended. The last note counts. */
void st_trace_writer_note_verdict(struct st_trace_writer *writer, const char *words, bool failed);

/* Writes out all that was given so far. False once the writer has failed. */
bool st_trace_writer_flush(struct st_trace_writer *writer);

/* Ends the file and frees the writer. Errors name the file. */
bool st_trace_writer_close(struct st_trace_writer *writer, struct st_error *err);
