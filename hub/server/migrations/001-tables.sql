-- All that a hub knows. A migration that has been released never changes: add the next one.

create table hosts (
	id bigint generated always as identity primary key,
	key text not null unique, -- Ed25519, in hexadecimal
	name text not null unique,
	labels jsonb not null, -- from the invitation
	enrolled timestamptz not null default now(),
	seen timestamptz not null default now(),
	silent boolean not null default false, -- an alert has been raised since then
	revoked timestamptz,
	turn bigint not null default 1, -- this and the next two: see docs/hub-protocol.md
	cursor text not null default '',
	status jsonb not null default '{}',
	journal text, -- the id in its latest seal
	journal_key text
) with (fillfactor = 50); -- every poll rewrites a row, which then fits into its own page

-- Whose a sandbox id is, or the prefix of record ids.
create table claims (
	id text primary key,
	host bigint not null references hosts
);

create table invitations (
	hash text primary key,
	labels jsonb not null,
	uses_left bigint not null,
	expires timestamptz
);

-- The name stays as it was at the first sign-in. A person who renames their account at the provider
-- must not count as a second approver.
create table people (
	issuer text,
	subject text,
	name text not null,
	primary key (issuer, subject)
);
create unique index on people (lower(name));

create table tokens (
	hash text primary key,
	name text not null,
	grants jsonb not null, -- [{"role": NAME, "labels": {...}}]
	is_session boolean not null,
	created timestamptz not null default now(),
	expires timestamptz
);
create unique index on tokens (lower(name)) where not is_session;

create table records (
	position bigint generated always as identity primary key, -- rises in the order of commits
	id text not null unique,
	host bigint not null references hosts,
	kind text not null,
	op text,
	request text,
	received timestamptz not null default now(),
	size integer not null,
	body jsonb not null
);
create index on records (request) where request is not null;
create index on records (position) where kind = 'approval' and op in ('approve', 'deny', 'timeout');
create index on records (position) where kind = 'gap';
create index on records (received);

create table requests (
	id text primary key,
	host bigint not null references hosts,
	opened timestamptz not null default now(),
	closed timestamptz,
	size integer not null,
	body jsonb not null
);
create index on requests (host) where closed is null;
create index on requests (closed);

create table sandboxes (
	id text primary key,
	host bigint not null references hosts,
	name text,
	live boolean not null default false,
	view jsonb, -- as its host describes it while it lives; the rest is summed up from records
	info jsonb not null default '{}',
	state text not null default 'running',
	started timestamptz not null default now(),
	latest timestamptz not null default now(),
	ended timestamptz,
	risk numeric not null default 0,
	peak_risk numeric not null default 0,
	findings bigint not null default 0,
	interventions bigint not null default 0,
	bundled boolean not null default false
);
create index on sandboxes (host) where live;
create index on sandboxes (host) where ended is not null and interventions > 0 and not bundled;
create index on sandboxes (name);
create index on sandboxes (latest);

create table seals (
	host bigint references hosts,
	journal text,
	seq bigint,
	chain text,
	signed timestamptz not null,
	received timestamptz not null default now(),
	lasting boolean not null, -- the first of its hour; the others are kept for only a day
	seal text not null, -- as "cgwarden verify --seals" reads it
	primary key (host, journal, seq, chain)
);
create index on seals (received);
create index on seals (received) where not lasting;

create table bundles (
	id bigint generated always as identity primary key,
	host bigint not null references hosts,
	sandbox text not null,
	hash text not null,
	received timestamptz not null default now(),
	data bytea not null,
	unique (sandbox, hash)
);

create sequence call_numbers;
create table calls (
	-- With the time in it, so that a database from a backup uses no id a second time.
	id bigint primary key default
		(extract(epoch from clock_timestamp()) * 1000)::bigint * 1000 + nextval('call_numbers') % 1000,
	host bigint not null references hosts,
	kind text not null check (kind in ('answer', 'read', 'order')),
	target text not null,
	body text not null,
	caller text not null,
	role text not null,
	created timestamptz not null default now(),
	handed_out boolean not null default false,
	status integer,
	link text,
	result text
);
create index on calls (host) where status is null;

create table policies (
	serial bigint primary key,
	labels jsonb not null, -- those that were signed
	key text not null, -- the signer's fingerprint
	files jsonb not null,
	restores bigint, -- of a rollback: the serial whose content it has
	pushed timestamptz not null default now(),
	pushed_by text not null,
	document text not null
);

-- A policy is meant for the hosts that any of its rollouts takes in.
create table rollouts (
	serial bigint not null references policies,
	labels jsonb not null,
	hosts bigint[] -- null: all that have the labels, also those that enrol later
);

create index on rollouts (serial);

create table alerts (
	id bigint generated always as identity primary key,
	host bigint not null references hosts,
	kind text not null,
	text text not null,
	opened timestamptz not null default now(),
	logged boolean not null default false,
	closed timestamptz,
	closed_by text
);
create unique index on alerts (host, kind) where closed is null;

create table audit (
	id bigint generated always as identity primary key,
	time timestamptz not null default now(),
	actor text not null,
	address text,
	action text not null,
	host bigint references hosts,
	detail jsonb not null default '{}'
);
