-- What people do. Each function writes its own entry in the audit log, in the same transaction.

-- Returns the name under which the person acts.
create function start_session(person_issuer text, person_subject text, claimed_name text,
	secret_hash text, given jsonb, seconds bigint, client text) returns text language plpgsql as $$
declare
	known text;
begin
	insert into people values (person_issuer, person_subject, claimed_name) on conflict do nothing;
	select name into known from people where issuer = person_issuer and subject = person_subject;
	if known is null
		or exists (select from tokens where lower(name) = lower(known) and not is_session) then
		perform refuse('EPERM', format('the name %s belongs to a token or to another account',
			claimed_name));
	end if;
	insert into tokens (hash, name, grants, is_session, expires)
		values (secret_hash, known, given, true, now() + seconds * interval '1 s');
	insert into audit (actor, address, action, detail) values (known, client, 'sign-in',
		jsonb_build_object('issuer', person_issuer, 'subject', person_subject, 'grants', given));
	return known;
end $$;

-- Returns the call's id. All but reads go into the audit log with it.
create function add_call(host_id bigint, call_kind text, call_target text, call_body text,
	caller_name text, caller_role text, client text) returns bigint language plpgsql as $$
declare
	call_id bigint;
begin
	-- Each kind has its own room, so that readers cannot keep an answer out.
	if (select count(*) from calls where host = host_id and kind = call_kind and status is null
		and (kind = 'answer' or created > now() - interval '30 s'))
		>= (case call_kind when 'answer' then 1000 else 30 end) then
		perform refuse('EBUSY', 'too many calls wait for this host; try again later');
	end if;
	insert into calls (host, kind, target, body, caller, role)
		values (host_id, call_kind, call_target, call_body, caller_name, caller_role)
		returning id into call_id;
	if call_kind <> 'read' then
		insert into audit (actor, address, action, host, detail)
			values (caller_name, client, substring(call_target from '[^/]*$'), host_id,
				jsonb_build_object('call', call_id, 'target', call_target, 'body', call_body));
	end if;
	perform pg_notify('cgwarden', 'host ' || host_id);
	return call_id;
end $$;

create function create_token(token_name text, secret_hash text, given jsonb, until timestamptz,
	person text) returns void language plpgsql as $$
begin
	-- A collector tells approvers apart by name, so a token must not pass for a person.
	if exists (select from people where lower(name) = lower(token_name)) then
		perform refuse('EEXIST', format('the name %s belongs to a person who signs in', token_name));
	end if;
	insert into tokens (hash, name, grants, is_session, expires)
		values (secret_hash, token_name, given, false, until) on conflict do nothing;
	if not found then
		perform refuse('EEXIST', format('there is a token named %s; revoke it first', token_name));
	end if;
	insert into audit (actor, action, detail) values (person, 'token-create',
		jsonb_build_object('name', token_name, 'grants', given, 'expires', stamp(until)));
end $$;

-- For a person's name, it ends all of their sessions. What they sent and no host has confirmed
-- is withdrawn with it.
create function revoke_token(token_name text, person text) returns void language plpgsql as $$
begin
	delete from tokens where lower(name) = lower(token_name);
	if not found then
		perform refuse('ENOENT', format('no token or session has the name %s', token_name));
	end if;
	delete from calls where lower(caller) = lower(token_name) and status is null;
	insert into audit (actor, action, detail)
		values (person, 'token-revoke', jsonb_build_object('name', token_name));
end $$;

create function invitation_json(invitation invitations) returns jsonb language sql stable
return jsonb_strip_nulls(jsonb_build_object('id', left(invitation.hash, 12),
	'labels', invitation.labels, 'uses', invitation.uses_left, 'expires', stamp(invitation.expires)));

create function invite(secret_hash text, given jsonb, uses bigint, until timestamptz, person text)
returns void language sql as $$
	with made as (insert into invitations values (secret_hash, given, uses, until)
		returning invitation_json(invitations) as detail)
	insert into audit (actor, action, detail) select person, 'invite', detail from made
$$;

create function revoke_invitation(invitation_id text, person text) returns void
language plpgsql as $$
begin
	delete from invitations where left(hash, 12) = invitation_id;
	if not found then
		perform refuse('ENOENT', format('no invitation has the id %s', invitation_id));
	end if;
	insert into audit (actor, action, detail)
		values (person, 'invite-revoke', jsonb_build_object('id', invitation_id));
end $$;

-- What the host has sent stays, as evidence. What waits on it can now only be answered there.
create function revoke_host(host_name text, person text, client text) returns void
language plpgsql as $$
declare
	host_id bigint;
begin
	update hosts set revoked = coalesce(revoked, now()) where name = host_name
		returning id into host_id;
	if not found then
		perform refuse('ENOENT', format('no host has the name %s', host_name));
	end if;
	update requests set closed = now() where host = host_id and closed is null;
	update sandboxes set live = false, view = null where host = host_id and live;
	update alerts set closed = now(), closed_by = person
		where host = host_id and kind = 'silent' and closed is null;
	delete from calls where host = host_id and status is null;
	insert into audit (actor, address, action, host) values (person, client, 'host-revoke', host_id);
	perform pg_notify('cgwarden', 'host ' || host_id);
end $$;

create function close_alert(alert_id bigint, person text, client text) returns void
language plpgsql as $$
declare
	alert alerts;
begin
	update alerts set closed = now(), closed_by = person where id = alert_id and closed is null
		returning * into alert;
	if not found then
		perform refuse('ENOENT', format('no alert with the id %s is open', alert_id));
	end if;
	insert into audit (actor, address, action, host, detail) values (person, client, 'alert-close',
		alert.host, jsonb_build_object('kind', alert.kind, 'text', alert.text));
end $$;

-- Stores the policy if it is new, and adds a rollout of it: to the hosts that have the policy's
-- labels and also those in narrower, and of these only to the named ones, or to the first so many.
-- Returns for how many hosts the policy is meant now, and which policies it has displaced.
create function push_policy(policy jsonb, signed_text text, narrower jsonb, names jsonb,
	first_hosts bigint, person text, out reached bigint, out displaced text) language plpgsql as $$
declare
	pushing policies := jsonb_populate_record(null::policies, policy);
	wanted jsonb := pushing.labels || narrower;
	chosen bigint[];
	obstacle text;
begin
	if not wanted @> pushing.labels then
		perform refuse('EINVAL', format('the policy was signed for the labels %s', pushing.labels));
	end if;
	-- Such a serial would outrank every later policy and rollback, on the hub and on the hosts.
	if pushing.serial > extract(epoch from now() + interval '1 hour') * 1000 then
		perform refuse('EINVAL', 'the policy was signed in the future; set that clock, and sign it again');
	end if;
	select max(serial) into obstacle from rollouts
		where serial > pushing.serial and hosts is null and wanted @> labels;
	if obstacle is not null then
		perform refuse('EINVAL', format('these hosts have the newer policy %s, and would refuse this '
			'one; sign it again, or use "policy rollback"', obstacle));
	end if;
	insert into policies (serial, labels, key, files, restores, pushed_by, document)
		values (pushing.serial, pushing.labels, pushing.key, pushing.files, pushing.restores, person,
			signed_text)
		on conflict do nothing;
	if not exists (select from policies
		where serial = pushing.serial and document::jsonb = signed_text::jsonb) then
		perform refuse('EEXIST', 'another policy has this serial; sign it again');
	end if;

	select item into obstacle from jsonb_array_elements_text(names) item where not exists (
		select from hosts where name = item and revoked is null and labels @> wanted);
	if found then
		perform refuse('ENOENT', format('no host %s has the labels %s', obstacle, wanted));
	end if;
	if names <> '[]' or first_hosts is not null then
		chosen := array(select id from hosts h
			where revoked is null and labels @> wanted and (names = '[]' or names ? name)
				and coalesce(policy_for(id, labels), 0) <= pushing.serial
			order by policy_for(id, labels) is not distinct from pushing.serial desc,
				is_connected(h) desc, id
			limit first_hosts);
	end if;
	select string_agg(format('policy %s, for the labels %s, on %s', serial, labels, hosts), '; ')
		into displaced from policies join (
			select policy_for(id, labels) as serial, count(*) as hosts from hosts
			where revoked is null and labels @> wanted and (chosen is null or id = any (chosen))
			group by 1) earlier using (serial)
		where serial < pushing.serial;
	insert into rollouts values (pushing.serial, wanted, chosen);
	perform pg_notify('cgwarden', 'host ' || id) from hosts
		where revoked is null and policy_for(id, labels) = pushing.serial;
	get diagnostics reached = row_count;
	insert into audit (actor, action, detail) values (person,
		case when pushing.restores is null then 'policy-push' else 'policy-rollback' end,
		jsonb_strip_nulls(jsonb_build_object('serial', pushing.serial, 'key', pushing.key,
			'labels', wanted, 'restores', pushing.restores, 'hosts', reached)));
end $$;
