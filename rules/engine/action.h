/* What an event's findings lead to: a threshold, a throttle, a request, a verdict. */
#pragma once

#include "rules/engine/findings.h"

/* Puts the findings, the risk and the strictest action into the event, and takes that action. */
void findings_conclude(struct scoring *scoring, struct event *event, struct decision *decision);
