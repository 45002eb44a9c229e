-- Who may see what, and how things are shown to them.

-- Ends the statement. The hub turns the number back into an errno (hub/server/db.h).
create function refuse(errno text, message text) returns void language plpgsql as $$
begin
	raise exception using message = message, errcode = 'CW' || case errno
		when 'EPERM' then '001' when 'ENOENT' then '002' when 'EBUSY' then '016'
		when 'EEXIST' then '017' when 'EINVAL' then '022' end;
end $$;

create function stamp(moment timestamptz) returns text language sql stable
return to_char(moment at time zone 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS.US"Z"');

-- The strongest role that the grants give on a host with these labels, as an enum role; or null.
-- Functions on busy paths are in PL/pgSQL, which keeps its plans: one in SQL is planned at each use,
-- unless it is a plain expression.
create function role_on(grants jsonb, labels jsonb) returns integer language plpgsql immutable as $$
declare
	best integer;
begin
	for i in 0 .. jsonb_array_length(grants) - 1 loop
		if labels @> (grants -> i -> 'labels') then
			best := greatest(best,
				array_position('{viewer,approver,operator}', grants -> i ->> 'role') - 1);
		end if;
	end loop;
	return best;
end $$;

create function strongest_role(grants jsonb) returns integer language plpgsql immutable as $$
begin
	return (select max(role_on(grants, item -> 'labels')) from jsonb_array_elements(grants) item);
end $$;

-- Everything that a person is shown is joined with this. The first test only saves time.
create function hosts_for(grants jsonb) returns setof hosts language sql stable as $$
	select * from hosts
	where grants -> 0 -> 'labels' = '{}' or role_on(grants, labels) is not null
$$;

create function is_connected(host hosts) returns boolean language sql stable
return host.revoked is null and not host.silent and host.seen > now() - interval '40 s'
	and host.status -> 'stopping' is distinct from 'true';

create function host_state(host hosts) returns text language sql stable
return case when host.revoked is not null then 'revoked'
	when is_connected(host) then 'connected'
	when host.status -> 'stopping' = 'true' then 'stopped' else 'silent' end;

-- Whether a search finds something by its words, or by its labels written as KEY=VALUE.
create function mentions(words text, labels jsonb, wanted text) returns boolean
language sql immutable
return strpos(lower(words || ' ' || replace(coalesce(labels::text, ''), '": "', '=')),
	lower(wanted)) > 0;

create function policy_for(host_id bigint, host_labels jsonb) returns bigint
language plpgsql stable as $$
begin
	return (select max(serial) from rollouts
		where host_labels @> labels and (hosts is null or host_id = any (hosts)));
end $$;

-- What a host has made of the policy that is meant for it.
create function policy_state(status jsonb, wanted bigint) returns text language sql immutable
return case when wanted is null then null
	when status -> 'policy' = to_jsonb(wanted) then 'taken'
	when status -> 'refused' -> 'serial' = to_jsonb(wanted) then 'refused'
	else 'waiting' end;

create function host_json(host hosts) returns jsonb language sql stable
return jsonb_strip_nulls(jsonb_build_object(
	'host', host.name, 'name', host.name, 'labels', host.labels, 'key', host.key,
	'enrolled', stamp(host.enrolled), 'seen', stamp(host.seen), 'revoked', stamp(host.revoked),
	'state', host_state(host),
	'version', host.status ->> 'version', 'journal_key', host.journal_key,
	'policy', host.status -> 'policy',
	'policy_state', policy_state(host.status, policy_for(host.id, host.labels)),
	'policy_error', case when policy_state(host.status, policy_for(host.id, host.labels)) = 'refused'
		then host.status -> 'refused' ->> 'error' end,
	'sandboxes', (select count(*) from sandboxes s where s.host = host_json.host.id and live),
	'requests', (select count(*) from requests r
		where r.host = host_json.host.id and closed is null),
	'alerts', (select coalesce(jsonb_agg(kind order by a.id), '[]') from alerts a
		where a.host = host_json.host.id and closed is null)));

create function sandbox_json(sandbox sandboxes, host hosts) returns jsonb language sql stable
return case when sandbox.live and sandbox.view is not null then sandbox.view
	else sandbox.info || jsonb_strip_nulls(jsonb_build_object(
		'state', case when sandbox.ended is null or sandbox.state = 'killed'
			then sandbox.state else 'ended' end,
		'started', stamp(sandbox.started), 'latest', stamp(sandbox.latest),
		'ended', stamp(sandbox.ended), 'risk', sandbox.risk, 'peak_risk', sandbox.peak_risk,
		'findings', sandbox.findings, 'interventions', sandbox.interventions,
		'history', '[]'::jsonb)) end
	|| jsonb_build_object('id', sandbox.id, 'host', host.name, 'host_connected', is_connected(host),
		'bundle', exists (select from bundles b
			where b.sandbox = sandbox_json.sandbox.id and b.host = sandbox_json.host.id));

create function request_json(request requests, host hosts) returns jsonb language sql stable
return request.body || jsonb_build_object('host_connected', is_connected(host));

-- The open requests. Each host has its oldest 100 there, so that none can crowd the others out.
create function inbox_for(grants jsonb) returns table (id text, opened timestamptz)
language sql stable as $$
	select id, opened from (
		select r.id, opened, row_number() over (partition by r.host order by opened, r.id) as place
		from requests r join hosts_for(grants) h on h.id = r.host where closed is null) waiting
	where place <= 100
$$;

create function alerts_for(grants jsonb) returns table (id bigint, alert jsonb)
language sql stable as $$
	select a.id, jsonb_build_object('id', a.id, 'host', h.name, 'kind', kind, 'text', text,
		'opened', stamp(opened))
	from alerts a join hosts_for(grants) h on h.id = a.host where closed is null
$$;

-- Every state and kind is there from the start, so that a metric's first rise is seen as one.
create function counts_for(grants jsonb) returns jsonb language sql stable as $$
	with fleet as materialized (select id, host_state(h) as state from hosts_for(grants) h)
	select jsonb_build_object(
		'hosts', (select jsonb_object_agg(word, (select count(*) from fleet where state = word))
			from unnest('{connected,silent,stopped,revoked}'::text[]) word),
		'alerts', (select jsonb_object_agg(word, (select count(*) from alerts
				where kind = word and closed is null and host in (select id from fleet)))
			from unnest('{silent,seals,journal,impostor,malformed,bundle}'::text[]) word),
		'sandboxes', (select count(*) from sandboxes where live and host in (select id from fleet)),
		'requests', (select count(*) from requests
			where closed is null and host in (select id from fleet)),
		'queued_answers', (select count(*) from calls
			where kind = 'answer' and status is null and host in (select id from fleet)))
$$;

-- It has the members of a host's health, of which only the gaps apply to a hub.
create function health_for(grants jsonb) returns jsonb language sql stable
return jsonb_build_object('fleet', counts_for(grants),
	'gaps', array(select body from records r join hosts_for(grants) h on h.id = r.host
		where kind = 'gap' and size < 16384 order by position desc limit 100))
	|| '{"sinks": [], "rules": [], "damaged": 0, "complete": true}';

-- The newest 50 policies that bear on the caller's hosts, with what those hosts made of them.
create function policies_for(grants jsonb) returns setof jsonb language sql stable as $$
	with fleet as materialized (
		select name, labels, status, policy_for(id, labels) as wanted
		from hosts_for(grants) where revoked is null)
	select jsonb_strip_nulls(jsonb_build_object(
		'serial', serial, 'labels', labels, 'key', key, 'files', files, 'restores', restores,
		'pushed', stamp(pushed), 'by', pushed_by,
		'complete', exists (select from rollouts r
			where r.serial = p.serial and r.hosts is null and r.labels = p.labels),
		'in_force', (select count(*) from fleet where status -> 'policy' = to_jsonb(serial)),
		'waiting', (select count(*) from fleet
			where wanted = serial and policy_state(status, wanted) = 'waiting'),
		'refused', (select count(*) from fleet
			where wanted = serial and policy_state(status, wanted) = 'refused'),
		'refusals', (select coalesce(jsonb_agg(refusal), '[]') from (
			select name as host, status -> 'refused' ->> 'error' as error from fleet
			where wanted = serial and policy_state(status, wanted) = 'refused'
			order by name limit 20) refusal)))
	from policies p
	where role_on(grants, labels) is not null
		or exists (select from fleet where wanted = serial or status -> 'policy' = to_jsonb(serial))
	order by serial desc limit 50
$$;

-- Entries about no host are for those whose operator's role has no labels.
create function audit_for(grants jsonb) returns table (id bigint, entry jsonb)
language sql stable as $$
	select audit.id, jsonb_strip_nulls(jsonb_build_object(
		'id', audit.id, 'time', stamp(time), 'by', actor, 'address', address, 'action', action,
		'host', hosts.name, 'detail', detail))
	from audit left join hosts on hosts.id = audit.host
	where role_on(grants, coalesce(hosts.labels, '{}')) = 2
$$;
