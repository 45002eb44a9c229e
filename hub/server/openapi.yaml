openapi: 3.1.0
info:
  title: cgwarden-hub
  version: "1"
  description: >-
    The routes that a hub has besides those of a host, which are in openapi.yaml. docs/hub-api.md
    says how those differ on a hub. A host on which the caller has no role is in no list, and is 404
    by name. A list ends at its limit or at 8 MiB; where it has a cursor, Link names the next page.
  license: {name: Apache-2.0, identifier: Apache-2.0}
servers:
  - url: http://127.0.0.1:7467
security:
  - token: []
paths:
  /auth/provider:
    get:
      operationId: getProvider
      summary: The identity provider, if there is one
      security: []
      responses:
        "200":
          description: Without a provider there is no issuer
          content:
            application/json:
              schema: {type: object, required: [hub], properties: {issuer: {type: string}}}
  /auth/start:
    post:
      operationId: startSignIn
      summary: Where to send the browser, and the secret that it must keep meanwhile
      security: []
      responses:
        "200":
          description: The provider sends the browser back to redirect_uri, with a code and a state
          content: {application/json: {schema: {type: object, required: [url, redirect_uri, secret]}}}
        default: {$ref: "#/components/responses/Error"}
  /auth/finish:
    post:
      operationId: finishSignIn
      summary: Trade the provider's code for a session
      security: []
      requestBody:
        required: true
        content: {application/json: {schema: {type: object, required: [secret, code, state]}}}
      responses:
        "200":
          description: The session's token
          content: {application/json: {schema: {type: object, required: [name, token]}}}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/hub.yaml:
    get:
      operationId: getHubOpenApi
      summary: This file
      responses:
        "200": {description: This file, content: {application/yaml: {}}}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/session/end:
    post:
      operationId: signOut
      summary: End this session. A token from the command line stays.
      responses:
        "200": {$ref: "#/components/responses/Done"}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/sandboxes/{id}/bundle:
    parameters: [{$ref: "#/components/parameters/id"}]
    get:
      operationId: getBundle
      summary: The sandbox's incident bundle, as its host sent it
      parameters:
        - {name: number, in: query, description: 1 is the first that came; by default the last, schema: {type: integer}}
      responses:
        "200": {description: As cgwarden bundle writes it, content: {application/octet-stream: {}}}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/hosts:
    get:
      operationId: listHosts
      summary: The fleet, in the order of enrolment
      parameters:
        - {name: q, in: query, description: "A state, or text in a name or in KEY=VALUE", schema: {type: string}}
        - {$ref: "#/components/parameters/after"}
        - {$ref: "#/components/parameters/limit"}
      responses:
        "200":
          description: A page of hosts
          content:
            application/json: {schema: {type: array, items: {$ref: "#/components/schemas/Host"}}}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/hosts/{id}:
    parameters: [{$ref: "#/components/parameters/id"}]
    get:
      operationId: getHost
      summary: One host, by its name
      responses:
        "200":
          description: The host
          content: {application/json: {schema: {$ref: "#/components/schemas/Host"}}}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/hosts/{id}/revoke:
    parameters: [{$ref: "#/components/parameters/id"}]
    post:
      operationId: revokeHost
      summary: Refuse its key from now on (operator)
      responses:
        "200": {$ref: "#/components/responses/Done"}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/alerts:
    get:
      operationId: listAlerts
      summary: The open alerts about hosts, oldest first
      parameters:
        - {name: host, in: query, schema: {type: string}}
        - {$ref: "#/components/parameters/after"}
        - {$ref: "#/components/parameters/limit"}
      responses:
        "200":
          description: A host has at most one of each kind
          content:
            application/json:
              schema:
                type: array
                items:
                  type: object
                  required: [id, host, kind, text, opened]
                  properties: {kind: {enum: [silent, seals, journal, impostor, malformed, bundle]}}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/alerts/{id}/close:
    parameters: [{$ref: "#/components/parameters/id"}]
    post:
      operationId: closeAlert
      summary: Say that it has been looked into (operator)
      responses:
        "200": {$ref: "#/components/responses/Done"}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/policies:
    get:
      operationId: listPolicies
      summary: The newest 50 policies, and what the hosts have made of them
      responses:
        "200":
          description: Newest first
          content:
            application/json: {schema: {type: array, items: {$ref: "#/components/schemas/Policy"}}}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/audit:
    get:
      operationId: listAudit
      summary: Who did what (operator). Entries about no host need a role without labels.
      parameters:
        - {name: before, in: query, description: Only a lower id, schema: {type: integer}}
        - {$ref: "#/components/parameters/limit"}
      responses:
        "200":
          description: Newest first
          content:
            application/json:
              schema:
                type: array
                items:
                  type: object
                  required: [id, time, by, action, detail]
                  properties: {address: {type: string}, host: {type: string}, detail: {type: object}}
        default: {$ref: "#/components/responses/Error"}
components:
  securitySchemes:
    token: {type: http, scheme: bearer, description: "From cgwarden-hub token create, or a session's"}
  parameters:
    id: {name: id, in: path, required: true, schema: {type: string}}
    after: {name: after, in: query, description: From the Link header, schema: {type: integer}}
    limit: {name: limit, in: query, schema: {type: integer, minimum: 1, maximum: 10000, default: 1000}}
  responses:
    Done:
      description: Done
      content: {application/json: {schema: {type: object, required: [ok]}}}
    Error:
      description: As on a host; 503 is also the database, the provider or a host out of reach.
      content: {application/json: {schema: {type: object, required: [error]}}}
  schemas:
    Labels: {type: object, additionalProperties: {type: string}}
    Host:
      type: object
      required: [host, name, labels, key, state, enrolled, seen, sandboxes, requests, alerts]
      properties:
        labels: {$ref: "#/components/schemas/Labels"}
        key: {type: string, description: "The public key of its link, in hexadecimal"}
        journal_key: {type: string, description: That of its seals}
        state: {enum: [connected, silent, stopped, revoked]}
        version: {type: string}
        policy: {type: integer, description: "The serial in force, or 0"}
        policy_state: {enum: [taken, waiting, refused], description: Of the policy that is meant for it}
        policy_error: {type: string}
        sandboxes: {type: integer, description: The live ones}
        requests: {type: integer, description: The open ones}
        alerts: {type: array, items: {type: string}, description: The kinds of the open ones}
    Policy:
      type: object
      required: [serial, labels, key, files, pushed, by, complete, in_force, waiting, refused, refusals]
      properties:
        serial: {type: integer, description: "The time of signing, in milliseconds since 1970"}
        labels: {$ref: "#/components/schemas/Labels"}
        key: {type: string, description: The signer's fingerprint}
        restores: {type: integer, description: "Of a rollback: the policy whose content it has"}
        complete: {type: boolean, description: Whether it was pushed to all that it was signed for}
        refusals: {type: array, maxItems: 20, items: {type: object, required: [host]}}
