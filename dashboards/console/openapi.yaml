openapi: 3.1.0
info:
  title: cgwarden
  version: "1"
  description: >-
    Answer requests, steer sandboxes and read the journal. Members may be added to any object.
    A viewer's token may GET; the POST routes name the role that they need, and take an empty body.
  license: {name: Apache-2.0, identifier: Apache-2.0}
servers:
  - url: http://127.0.0.1:7466
security:
  - token: []
paths:
  /healthz:
    get:
      operationId: checkHealth
      summary: Whether the collector answers
      security: []
      responses:
        "200": {$ref: "#/components/responses/Done"}
        default: {$ref: "#/components/responses/Error"}
  /metrics:
    get:
      operationId: getMetrics
      summary: Metrics in Prometheus's text format
      responses:
        "200": {description: The metrics, content: {text/plain: {}}}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/openapi.yaml:
    get:
      operationId: getOpenApi
      summary: This file
      responses:
        "200": {description: This file, content: {application/yaml: {}}}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/session:
    get:
      operationId: getSession
      summary: Whose token this is, and whether a collector answers
      responses:
        "200":
          description: The caller
          content: {application/json: {schema: {$ref: "#/components/schemas/Session"}}}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/health:
    get:
      operationId: getHealth
      summary: The collector, the sinks, the rules that matched, and the last 100 gaps
      responses:
        "200":
          description: The state of the monitor
          content: {application/json: {schema: {$ref: "#/components/schemas/Health"}}}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/events:
    get:
      operationId: listEvents
      summary: A page of records
      parameters:
        - {$ref: "#/components/parameters/sandbox"}
        - {$ref: "#/components/parameters/kind"}
        - {$ref: "#/components/parameters/findings"}
        - {$ref: "#/components/parameters/brief"}
        - {$ref: "#/components/parameters/where"}
        - {$ref: "#/components/parameters/q"}
        - {$ref: "#/components/parameters/since"}
        - {$ref: "#/components/parameters/after"}
        - {name: until, in: query, description: A time or an age, schema: {type: string}}
        - {name: before, in: query, description: Only a lower seq, schema: {type: integer, minimum: 1}}
        - name: outcomes
          in: query
          description: Add to each call its outcome, which later records may have decided
          schema: {type: boolean}
        - {name: order, in: query, schema: {enum: [asc, desc], default: asc}}
        - {name: limit, in: query, schema: {type: integer, minimum: 1, maximum: 10000, default: 1000}}
      responses:
        "200":
          description: The records. A page also ends at 16 MiB.
          headers:
            Link: {description: 'The rel="next" page, if there may be one', schema: {type: string}}
          content:
            application/json: {schema: {type: array, items: {$ref: "#/components/schemas/Record"}}}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/events/{id}/annotate:
    parameters: [{$ref: "#/components/parameters/id"}]
    post:
      operationId: annotate
      summary: Say whether a record's findings were justified (approver)
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [justified]
              properties: {justified: {type: boolean}, reason: {type: string}}
      responses:
        "200": {$ref: "#/components/responses/Done"}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/stream:
    get:
      operationId: streamEvents
      summary: New records, as server-sent events
      parameters:
        - {$ref: "#/components/parameters/sandbox"}
        - {$ref: "#/components/parameters/kind"}
        - {$ref: "#/components/parameters/findings"}
        - {$ref: "#/components/parameters/brief"}
        - {$ref: "#/components/parameters/where"}
        - {$ref: "#/components/parameters/q"}
        - {$ref: "#/components/parameters/since"}
        - {$ref: "#/components/parameters/after"}
        - {name: Last-Event-ID, in: header, description: Go on after this seq, schema: {type: integer}}
      responses:
        "200":
          description: Each event's id is a seq and its data a Record. It ends when the token does.
          content: {text/event-stream: {}}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/requests:
    get:
      operationId: listRequests
      summary: Open requests
      responses:
        "200":
          description: All of them
          content:
            application/json: {schema: {type: array, items: {$ref: "#/components/schemas/Request"}}}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/requests/{id}:
    parameters: [{$ref: "#/components/parameters/id"}]
    get:
      operationId: getRequest
      summary: An open request, or the answer to one of the last 500
      responses:
        "200":
          description: It has "answer" once it is closed
          content:
            application/json:
              schema:
                anyOf: [{$ref: "#/components/schemas/Request"}, {$ref: "#/components/schemas/Answer"}]
        default: {$ref: "#/components/responses/Error"}
  /api/v1/requests/{id}/approve:
    parameters: [{$ref: "#/components/parameters/id"}]
    post:
      operationId: approve
      summary: Let the held call go ahead (approver)
      requestBody:
        content:
          application/json:
            schema:
              type: object
              properties:
                scope: {enum: [action, dir, host, rule], default: action}
                for: {type: string, description: "once, sandbox, or a duration such as 10m"}
                reason: {type: string}
      responses:
        "200": {$ref: "#/components/responses/Done"}
        "409": {$ref: "#/components/responses/TooLate"}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/requests/{id}/deny:
    parameters: [{$ref: "#/components/parameters/id"}]
    post:
      operationId: deny
      summary: Make the held call fail with EPERM (approver)
      requestBody: {$ref: "#/components/requestBodies/Reason"}
      responses:
        "200": {$ref: "#/components/responses/Done"}
        "409": {$ref: "#/components/responses/TooLate"}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/answers:
    get:
      operationId: listAnswers
      summary: The last 50 answered requests
      responses:
        "200":
          description: Newest first
          content:
            application/json: {schema: {type: array, items: {$ref: "#/components/schemas/Answer"}}}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/sandboxes:
    get:
      operationId: listSandboxes
      summary: The collector's sandboxes; without a collector, the journal's
      parameters:
        - {name: all, in: query, description: Add the journal's last 2000, schema: {type: boolean}}
      responses:
        "200":
          description: All of them
          content:
            application/json: {schema: {type: array, items: {$ref: "#/components/schemas/Sandbox"}}}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/sandboxes/{id}:
    parameters: [{$ref: "#/components/parameters/id"}]
    get:
      operationId: getSandbox
      summary: One sandbox, running or not
      responses:
        "200":
          description: The sandbox
          content: {application/json: {schema: {$ref: "#/components/schemas/Sandbox"}}}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/sandboxes/{id}/story:
    parameters: [{$ref: "#/components/parameters/id"}]
    get:
      operationId: getStory
      summary: All that a sandbox did, summed up
      responses:
        "200":
          description: The data behind its page and its report
          content: {application/json: {schema: {$ref: "#/components/schemas/Story"}}}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/sandboxes/{id}/report:
    parameters: [{$ref: "#/components/parameters/id"}]
    get:
      operationId: getReport
      summary: The incident report, to be saved as a file
      responses:
        "200": {description: As cgwarden report writes it, content: {text/html: {}}}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/sandboxes/{id}/snapshots:
    parameters: [{$ref: "#/components/parameters/id"}]
    get:
      operationId: listSnapshots
      summary: The snapshots of its workspace that are kept
      responses:
        "200":
          description: Oldest first
          content:
            application/json:
              schema:
                type: object
                required: [snapshots]
                properties:
                  snapshots: {type: array, items: {$ref: "#/components/schemas/Snapshot"}}
                  unreadable: {type: integer, description: Those that could not be listed}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/sandboxes/{id}/diff:
    parameters: [{$ref: "#/components/parameters/id"}]
    get:
      operationId: getDiff
      summary: How its workspace differs from a snapshot now
      parameters:
        - {name: from, in: query, description: By default the first snapshot, schema: {type: string}}
        - {name: path, in: query, description: Only this file or folder, schema: {type: string}}
        - {name: path_hex, in: query, description: The same in hexadecimal, schema: {type: string}}
        - {name: patch, in: query, description: Add the contents (operator), schema: {type: boolean}}
      responses:
        "200": {$ref: "#/components/responses/Diff"}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/sandboxes/{id}/undo:
    parameters: [{$ref: "#/components/parameters/id"}]
    post:
      operationId: undo
      summary: Restore its workspace, or some paths in it, from a snapshot (operator)
      requestBody:
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              properties:
                to: {type: string, description: "By default the last snapshot taken for a call, else the first"}
                paths: {type: array, minItems: 1, items: {type: string}}
                paths_hex: {type: array, minItems: 1, items: {type: string}}
                dry_run: {type: boolean}
      responses:
        "200": {$ref: "#/components/responses/Diff"}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/sandboxes/{id}/suspend:
    parameters: [{$ref: "#/components/parameters/id"}]
    post:
      operationId: suspend
      summary: Freeze it until someone resumes or kills it (operator)
      requestBody: {$ref: "#/components/requestBodies/Reason"}
      responses:
        "200": {$ref: "#/components/responses/Done"}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/sandboxes/{id}/resume:
    parameters: [{$ref: "#/components/parameters/id"}]
    post:
      operationId: resume
      summary: Thaw a suspended sandbox (operator)
      requestBody: {$ref: "#/components/requestBodies/Reason"}
      responses:
        "200": {$ref: "#/components/responses/Done"}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/sandboxes/{id}/kill:
    parameters: [{$ref: "#/components/parameters/id"}]
    post:
      operationId: kill
      summary: End every process in it (operator)
      requestBody: {$ref: "#/components/requestBodies/Reason"}
      responses:
        "200": {$ref: "#/components/responses/Done"}
        default: {$ref: "#/components/responses/Error"}
components:
  securitySchemes:
    token: {type: http, scheme: bearer, description: From cgwarden token create}
  parameters:
    id:
      {name: id, in: path, required: true, description: A sandbox also goes by its name, schema: {type: string}}
    sandbox: {name: sandbox, in: query, description: A name or an id, schema: {type: string}}
    kind: {name: kind, in: query, description: "Kinds, with commas between", schema: {type: string}}
    findings: {name: findings, in: query, description: Only with findings, schema: {type: boolean}}
    brief:
      name: brief
      in: query
      description: >-
        Leave out routine that has no finding: reads of system files and under .git, missing
        files, tries along PATH, usage and clean exits
      schema: {type: boolean}
    where:
      name: where
      in: query
      description: FIELD=GLOB or FIELD!=GLOB, as in file.path=/etc/*
      schema: {type: array, maxItems: 16, items: {type: string}}
    q:
      name: q
      in: query
      description: Text in a path, command, host, HOST:PORT, rule title or reason, in any case
      schema: {type: string}
    since: {name: since, in: query, description: A time or an age such as 15m, schema: {type: string}}
    after: {name: after, in: query, description: Only a higher seq, schema: {type: integer, minimum: 0}}
  requestBodies:
    Reason:
      content: {application/json: {schema: {type: object, properties: {reason: {type: string}}}}}
  responses:
    Done:
      description: Done
      content:
        application/json:
          schema: {type: object, required: [ok], properties: {ok: {const: true}, by: {type: string}}}
    Diff:
      description: Up to 2,000 changes, or 20 with their patches. The counts are of all.
      content:
        application/json:
          schema:
            type: object
            required: [snapshot, changes]
            properties:
              snapshot: {$ref: "#/components/schemas/Snapshot"}
              added: {type: integer}
              modified: {type: integer}
              deleted: {type: integer}
              git: {type: integer, description: "Changes under .git, which are counted apart"}
              failed: {type: integer, description: "Of an undo: paths that could not be restored"}
              saved: {type: string, description: "Of an undo: the snapshot that takes it back"}
              changes:
                type: array
                items:
                  type: object
                  required: [path]
                  properties:
                    path: {type: string, description: Relative to the workspace}
                    path_hex: {type: string, description: Only if the path is not UTF-8}
                    change: {enum: [added, modified, deleted]}
                    type: {type: string}
                    patch: {type: string, description: A unified diff}
                    no_patch: {type: string, description: Why there is none}
                    error: {type: string, description: Why it was not restored}
    TooLate:
      description: The request was answered before. An Answer's members say how and by whom.
      content: {application/json: {schema: {$ref: "#/components/schemas/Error"}}}
    Error:
      description: >-
        400 bad input; 401 no good token; 403 another role, Host or Origin, or a read-only console;
        404 unknown; 405 another method; 413 a body over 16 KiB; 429 too many wrong tokens;
        503 no collector, a silent one, or too many streams.
      content: {application/json: {schema: {$ref: "#/components/schemas/Error"}}}
  schemas:
    Error: {type: object, required: [error], properties: {error: {type: string}}}
    Time: {type: string, format: date-time}
    Labels: {type: object, additionalProperties: {type: string}}
    Session:
      type: object
      required: [name, role, live, time, version]
      properties:
        name: {type: string}
        role: {enum: [viewer, approver, operator]}
        live: {type: boolean, description: Whether a collector answers}
        collector:
          enum: [live, silent, stopped, none]
          description: silent is no reply within 2.5 s; none is a bundle or a copy of a journal
        requests: {type: array, items: {type: string}, description: "When live: the ids of the open ones"}
        unanswered: {type: integer, description: "When stopped: how many the journal has open"}
        time: {$ref: "#/components/schemas/Time"}
        version: {type: string}
    Record:
      type: object
      description: docs/records.md has the members of each kind.
      required: [id, seq, time, kind]
      properties:
        id: {type: string}
        seq: {type: integer}
        time: {$ref: "#/components/schemas/Time"}
        kind: {type: string}
        outcome: {$ref: "#/components/schemas/Outcome"}
    Outcome:
      type: object
      description: What became of a call. Only a story's records have it, unless it is asked for.
      required: [state]
      properties:
        state:
          enum: [done, failed, refused, held, approved, none]
          description: approved is a call that was not seen to run; none is a record that is no call
        result: {type: string, description: The errno's name}
        asked: {$ref: "#/components/schemas/Asked"}
        answer: {enum: [approve, deny, timeout]}
        answered: {$ref: "#/components/schemas/Time"}
        by: {type: string}
        reason: {type: string}
        scope: {type: string, description: Only if a grant was made}
        for: {type: string, description: Only if a grant was made}
    Asked:
      enum: [before, afterwards]
      description: >-
        Whether the request kept its call waiting. If it came afterwards, no answer changes the call,
        and deny and timeout suspend the sandbox.
    Records: {type: array, items: {$ref: "#/components/schemas/Record"}}
    Request:
      type: object
      required: [id, sandbox, event]
      properties:
        id: {type: string}
        sandbox: {type: object, required: [id, name]}
        event: {$ref: "#/components/schemas/Record"}
        expires: {type: [string, "null"], format: date-time, description: Null for never}
        outcome: {$ref: "#/components/schemas/Outcome"}
        needed: {type: integer, description: "The people who must approve it, if more than one"}
        approvers: {type: array, items: {type: string}, description: Those who have}
        cut: {type: boolean, description: "Its command was cut to keep a long list short: get it by its id"}
        tool: {type: object, description: "As the agent reports them: the id, name and input of the tool call, and as text the prompt"}
        recent: {$ref: "#/components/schemas/Records"}
    Answer:
      type: object
      description: In event, a command is cut at 2,048 bytes.
      required: [id, answer, answered]
      properties:
        id: {type: string}
        answer: {enum: [approve, deny, timeout]}
        by: {type: string}
        approvers: {type: array, items: {type: string}, description: If it needed several people}
        reason: {type: string}
        scope: {type: string, description: "Of an approval, as it was applied: action if it was for once"}
        for: {type: string}
        asked: {$ref: "#/components/schemas/Asked"}
        answered: {$ref: "#/components/schemas/Time"}
        event: {$ref: "#/components/schemas/Record"}
    Sandbox:
      type: object
      required: [id, name, profile, state, risk, gates]
      properties:
        id: {type: string}
        name: {type: string}
        profile: {type: string}
        state: {enum: [running, throttled, paused, suspended, killed, ended]}
        risk: {type: number}
        gates: {type: object}
        labels: {$ref: "#/components/schemas/Labels"}
        cgroup: {type: string}
        started: {$ref: "#/components/schemas/Time"}
        frozen_reason: {type: string, description: "Why it is frozen, where its state does not say"}
        usage: {type: object, description: While it runs}
        thresholds: {type: object, description: While it runs}
        latest: {type: string, format: date-time, description: "From the journal: its last record"}
        peak_risk: {type: number, description: From the journal}
        history:
          type: array
          description: Pairs of a time, in milliseconds since 1970, and the risk
          items: {type: array, items: {type: number}, minItems: 2, maxItems: 2}
    Snapshot:
      type: object
      required: [id, time, cause, files, bytes, complete]
      properties:
        id: {type: string}
        time: {$ref: "#/components/schemas/Time"}
        cause: {type: string}
        files: {type: integer}
        bytes: {type: integer}
        complete: {type: boolean}
        reason: {type: string, description: Why it is incomplete}
    Targets:
      type: array
      items:
        type: object
        required: [verb, subject, first, count, failed]
        properties:
          verb: {type: string}
          subject: {type: string}
          first: {type: integer, description: Milliseconds since 1970}
          count: {type: integer}
          failed: {type: integer, description: "Of count, the calls that had no effect"}
          refused: {type: integer, description: "Of failed, those that cgwarden refused"}
          unconfirmed: {type: integer, description: "Of count, those approved but not seen to run"}
          path: {type: string, description: A rename's new name}
          sent_bytes: {type: integer, description: The sum of a destination's flows}
          received_bytes: {type: integer}
          level: {type: string}
    Story:
      type: object
      required: [sandbox, records, interventions, changes, alerts, processes, files, destinations]
      properties:
        sandbox: {$ref: "#/components/schemas/Sandbox"}
        records: {type: integer}
        kinds: {type: object, additionalProperties: {type: integer}, description: Records of each}
        totals:
          type: object
          description: Only what took effect, and each file or destination once
          properties:
            programs: {type: integer}
            files: {type: integer}
            temporary_files: {type: integer, description: "Made and removed again; not in files"}
            reached: {type: integer}
            addressed: {type: integer, description: "By datagram, which proves no arrival"}
            not_reached: {type: integer}
            complete: {type: boolean, description: "False beyond 100,000 files or destinations"}
        folders:
          type: array
          description: Those with more changes than files lists
          items: {type: object, required: [path, unlisted]}
        usage: {type: object, additionalProperties: {type: integer}}
        omitted: {type: object, additionalProperties: {type: integer}}
        damaged: {type: integer, description: Places in the journal that could not be read}
        interventions: {$ref: "#/components/schemas/Records"}
        changes: {$ref: "#/components/schemas/Records"}
        alerts: {$ref: "#/components/schemas/Records"}
        granted: {$ref: "#/components/schemas/Records"}
        files: {$ref: "#/components/schemas/Targets"}
        destinations: {$ref: "#/components/schemas/Targets"}
        processes:
          type: array
          items:
            type: object
            required: [pid, command, started]
            properties:
              parent: {type: integer, description: An index into this array}
              pid: {type: integer}
              command: {type: string}
              tool: {enum: [prompt, call], description: It stands for that instead of a program}
              outcome: {type: string, description: The state of its exec's Outcome}
              started: {type: integer, description: Milliseconds since 1970}
    Health:
      type: object
      required: [sinks, rules, gaps, damaged, complete]
      properties:
        collector: {type: object, description: Absent if none answers}
        sinks: {type: array, items: {type: object, required: [name, type, lag, delivered]}}
        rules:
          type: array
          items: {type: object, required: [rule, level, hits, interventions, justified, unjustified]}
        gaps: {$ref: "#/components/schemas/Records"}
        damaged: {type: integer}
        complete: {type: boolean, description: False while a long journal is still being read}
