/* What the formats share in mapping a record onto another schema. */
#pragma once

#include "exporters/formats/remainder.h"

/* In the id of a finding that "replay --kafka" published: ORIGINAL-rescored-GROUP. */
#define RESCORED_INFIX "-rescored-"

extern const struct schema_places ocsf_places, ecs_places;

void ocsf_write(struct buf *out, const struct event *event);
void ecs_write(struct buf *out, const struct event *event);
void cef_write(struct buf *out, const struct event *event);
/* A message for a Slack incoming webhook. console_url may be NULL. */
void slack_write(struct buf *out, const struct event *event, const char *console_url);

/* The numbers are those of OCSF's status_id. */
enum call_status {
	CALL_STATUS_UNKNOWN, /* a gated call is recorded before it runs */
	CALL_STATUS_SUCCESS,
	CALL_STATUS_FAILURE,
};

/* The first finding of the highest level, where one in force beats a shadow; NULL if none. */
const struct finding *record_top_finding(const struct event *event);
/* How much attention the record deserves: its top finding's level, or what its kind implies. */
enum level record_level(const struct event *event);
enum call_status record_status(const struct event *event);
/* The action that was carried out: at most an alert where the profile only observes. */
enum action record_action(const struct event *event);
/* Whether the call was refused on the spot, or this is the result record of a refusal. */
bool record_refused(const struct event *event);
/* Whether a rule objects to a call that was already over, so that nothing was held or refused. */
bool record_objects_too_late(const struct event *event);
/* Whether it is a finding that a replay made of another record, and no account of a host. */
bool record_is_rescored(const struct event *event);
/* Appends "open", or "approval-request" for a record with an op. */
void record_add_type(struct buf *out, const struct event *event);
/* Appends one line for a person. */
void record_add_summary(struct buf *out, const struct event *event);
/* 4 or 6; 0 for NULL and for what is no address. */
int ip_version(const char *ip);

/* JSON members. Each writes nothing for what is absent. */
void mapping_text(struct buf *out, const char *key, const struct event *event,
		  void (*add)(struct buf *out, const struct event *event));
void mapping_command_line(struct buf *out, const char *key, struct strlist argv);
void mapping_number(struct buf *out, const char *key, struct opt number);

/* A Sigma tag read as MITRE ATT&CK: a tactic, or a technique and perhaps its sub-technique. */
struct attack {
	const char *tactic_id, *tactic_name;
	char technique[sizeof("T0000")], sub_technique[sizeof("T0000.000")];
};

bool attack_parse(const char *tag, struct attack *attack);
