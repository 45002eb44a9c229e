/* Brings a database's schema up to this version, with the numbered files in migrations/. */
#pragma once

#include "hub/server/db.h"

/* Any number of processes may call it at once. It applies all that is missing, or nothing. */
int migrate(struct db *db, struct error *err);
