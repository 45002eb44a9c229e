/*
 * The collector's snapshot worker. It waits on descriptor 3 for jobs
 * (common/protocol/snapshot_job.h) and forks for each, since starting this program afresh would
 * take longer than most snapshots do. It ends when the collector closes that socket; jobs under way
 * are finished all the same.
 */
#pragma once

int snapshot_worker_main(const char *state);
