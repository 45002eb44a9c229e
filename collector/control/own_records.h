/*
 * Members cannot read the journal, which has everybody's records. For "records" the collector
 * starts a reader, "cgwarden own-records", which writes those of the caller's sandboxes into their
 * pipe.
 */
#pragma once

#include "collector/control/operation.h"

operation_handler own_records_start;
