// The API's shapes as the web console uses them, for `tsc --checkJs`. openapi.yaml describes them.

type Labels = Record<string, string>;
type Child = Node | string | number | false | null | undefined | Child[];
/** Milliseconds since 1970, and the risk. */
type RiskPoint = [number, number];

interface Finding {
  rule?: string;
  name?: string;
  title?: string;
  level?: string;
  score?: number;
  shadow?: boolean;
  message?: string;
  author?: string;
}

interface Process {
  pid?: number;
  exe?: string;
  script?: string;
  argv?: string[];
  command?: string;
  cwd?: string;
  user?: string;
  uid?: number;
  exit_code?: number;
  signal?: number;
  parent?: Process;
  ancestors?: string[];
}

interface Usage {
  cpu_ms?: number;
  memory_bytes?: number;
  sent_bytes?: number;
  received_bytes?: number;
  sent_to?: string;
  tasks?: number;
}

interface Tool {
  id?: string;
  name?: string;
  input?: string;
  text?: string;
  marks?: string[];
}

interface SandboxName {
  id: string;
  name?: string;
  profile?: string;
  agent?: string;
  started_by?: string;
  identity?: { issuer: string; subject: string };
  labels?: Labels;
}

interface Outcome {
  state: string;
  result?: string;
  asked?: string;
  answer?: string;
  answered?: string;
  by?: string;
  reason?: string;
  scope?: string;
  for?: string;
}

interface Entry {
  id: string;
  seq: number;
  time: string;
  kind: string;
  op?: string;
  sandbox?: SandboxName;
  process?: Process;
  file?: {
    path?: string;
    names?: string[];
    from?: string;
    access?: string;
    change?: string;
    mode?: string;
  };
  net?: {
    ip?: string;
    port?: number;
    protocol?: string;
    via?: string;
    host?: string;
    path?: string;
    peer?: { exe?: string };
  };
  dns?: { name?: string; answers?: string[] };
  signal?: number;
  target?: { pid?: number; exe?: string; scope?: "group" | "all" };
  links?: { given: string[]; real: string[] };
  stake?: { files?: number; saved?: number; partial?: boolean; places?: Record<string, string> };
  tool?: Tool;
  call?: string;
  usage?: Usage;
  ref?: string;
  result?: string;
  gate?: string;
  state?: string;
  request?: string;
  by?: string;
  reason?: string;
  scope?: string;
  duration?: string;
  justified?: boolean;
  count?: number;
  findings?: Finding[];
  risk?: number;
  action?: string;
  enforced?: boolean;
  grant?: { request?: string; by?: string };
  outcome?: Outcome;
  truncated?: string[];
}

interface Sandbox extends SandboxName {
  state: string;
  risk: number;
  peak_risk?: number;
  gates?: Labels;
  host?: string;
  host_connected?: boolean;
  bundle?: boolean;
  workspace?: string;
  started: string;
  latest?: string;
  ended?: string;
  findings?: number;
  interventions?: number;
  usage?: Usage;
  thresholds?: Record<string, number>;
  frozen_reason?: string;
  warnings?: string[];
  ungated?: string[];
  history?: RiskPoint[];
}

interface OpenRequest {
  id: string;
  host?: string;
  host_connected?: boolean;
  sandbox: SandboxName;
  event: Entry;
  outcome: Outcome;
  expires?: string;
  recent?: Entry[];
  tool?: Tool;
  needed?: number;
  approvers?: string[];
}

interface Answer {
  id: string;
  host?: string;
  answer: string;
  asked?: string;
  by?: string;
  reason?: string;
  scope?: string;
  for?: string;
  answered?: string;
  approvers?: string[];
  event?: Entry;
}

interface Program {
  tool?: string;
  parent?: number;
  pid: number;
  command: string;
  started: number;
  ended?: number;
  outcome?: string;
  result?: string;
  exit_code?: number;
  signal?: number;
  level?: string;
  action?: string;
}

interface Target {
  verb: string;
  subject: string;
  first: number;
  count: number;
  failed: number;
  refused?: number;
  unconfirmed?: number;
  sent_bytes?: number;
  received_bytes?: number;
  path?: string;
  level?: string;
}

interface Folder {
  path: string;
  unlisted: number;
}

interface Story {
  sandbox: Sandbox;
  records: number;
  kinds: Record<string, number>;
  usage: Usage;
  omitted: Record<string, number>;
  damaged: number;
  interventions: Entry[];
  changes: Entry[];
  alerts: Entry[];
  granted: Entry[];
  folders: Folder[];
  totals: {
    programs: number;
    files: number;
    temporary_files: number;
    reached: number;
    addressed: number;
    not_reached: number;
    complete: boolean;
  };
  processes: Program[];
  files: Target[];
  destinations: Target[];
}

interface Snapshot {
  id: string;
  time: string;
  cause: string;
  files: number;
  bytes: number;
  complete: boolean;
  reason?: string;
}

interface Change {
  path: string;
  path_hex?: string;
  change: string;
  type?: string;
  patch?: string;
  no_patch?: string;
  error?: string;
}

interface Diff {
  snapshot: Snapshot;
  changes: Change[];
  added?: number;
  modified?: number;
  deleted?: number;
  git?: number;
  failed?: number;
}

interface RuleTally extends Finding {
  hits: number;
  interventions: number;
  justified: number;
  unjustified: number;
  latest: string;
}

interface Sink {
  name: string;
  type: string;
  lag: number;
  lag_at_most?: boolean;
  delivered: number;
  rejected: number;
  errors: number;
  last_error?: string;
}

interface Health {
  collector?: {
    version: string;
    host: string;
    started: string;
    seq: number;
    rules: { rules: number; warnings: string[] };
    lost: number;
    journal_error?: string;
  };
  sinks: Sink[];
  rules: RuleTally[];
  gaps: Entry[];
  damaged: number;
  complete: boolean;
  error?: string;
}

interface Session {
  name: string;
  role: string;
  /** "unreachable" is the page's own, for a console that does not answer. */
  collector: "live" | "stopped" | "silent" | "none" | "unreachable";
  requests?: string[];
  unanswered?: number;
  hub?: boolean;
  alerts?: number;
  time: string;
}

interface Host {
  name: string;
  labels: Labels;
  state: string;
  enrolled: string;
  seen: string;
  version?: string;
  policy?: number;
  policy_state?: string;
  policy_error?: string;
  sandboxes: number;
  requests: number;
}

interface HostAlert {
  id: number;
  host: string;
  kind: string;
  text: string;
  opened: string;
}

interface FleetCounts {
  hosts: Record<string, number>;
  sandboxes: number;
  requests: number;
  queued_answers: number;
}

interface Policy {
  serial: number;
  labels: Labels;
  key: string;
  files: { rules: string[]; profiles: string[] };
  restores?: number;
  pushed: string;
  by: string;
  complete: boolean;
  in_force: number;
  waiting: number;
  refused: number;
  refusals: { host: string; error: string }[];
}

interface AuditEntry {
  time: string;
  by: string;
  address?: string;
  action: string;
  host?: string;
  detail: Record<string, unknown>;
}

/** A page of the console. refresh() is called whenever something may have changed. */
interface Page {
  node: HTMLElement;
  refresh(): Promise<void>;
  close?(): void;
}
