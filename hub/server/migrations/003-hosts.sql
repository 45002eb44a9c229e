-- What hosts send and fetch (docs/hub-protocol.md). Each message is one call, so one transaction.

create function raise_alert(host_id bigint, alert_kind text, message text) returns void
language sql as $$
	insert into alerts (host, kind, text) values (host_id, alert_kind, message)
	on conflict do nothing
$$;

-- Locks the host's row, which puts its messages in one order, and notes that it is there.
create function hear_from(host_id bigint) returns hosts language plpgsql as $$
declare
	sender hosts;
begin
	update hosts set seen = now(), silent = false where id = host_id and revoked is null
		returning * into sender;
	if not found then
		perform refuse('EPERM', 'this host has been revoked');
	end if;
	update alerts set closed = now() where host = host_id and kind = 'silent' and closed is null;
	return sender;
end $$;

create function enrol(host_key text, invitation_hash text, wanted text, fingerprint text,
	client text) returns jsonb language plpgsql as $$
declare
	invitation invitations;
	made hosts;
begin
	select * into invitation from invitations where hash = invitation_hash for update;
	select * into made from hosts where key = host_key;
	if made.revoked is not null then
		perform refuse('EPERM', 'this host has been revoked');
	elsif made.id is null then
		if invitation.hash is null then
			perform refuse('EPERM', 'this invitation is unknown');
		elsif invitation.uses_left = 0 then
			perform refuse('EPERM', 'this invitation has been used');
		elsif invitation.expires <= now() then
			perform refuse('EPERM', 'this invitation has expired');
		end if;
		update invitations set uses_left = uses_left - 1 where hash = invitation_hash;
		insert into hosts (key, name, labels) values (host_key, wanted, invitation.labels)
			on conflict (name) do nothing returning * into made;
		if not found then
			insert into hosts (key, name, labels)
				values (host_key, wanted || '-' || left(fingerprint, 8), invitation.labels)
				returning * into made;
		end if;
		insert into audit (actor, address, action, host, detail)
			values (made.name, client, 'enrol', made.id,
				jsonb_build_object('invitation', left(invitation_hash, 12), 'key', host_key));
	end if;
	return jsonb_build_object('host', made.name, 'labels', made.labels);
end $$;

-- Whether the host may use this id. A revoked host's ids are free, for it to enrol anew.
create function claim(host_id bigint, claimed text) returns boolean language plpgsql as $$
begin
	if claimed is null or exists (select from claims where id = claimed and host = host_id) then
		return true;
	end if;
	insert into claims values (claimed, host_id) on conflict (id) do update set host = host_id
		where (select revoked is not null from hosts where id = claims.host);
	if found then
		return true;
	end if;
	perform raise_alert(host_id, 'impostor',
		format('sent something under the id %s, which is another host''s', claimed));
	return false;
end $$;

-- The hub has checked the signature. A journal only grows, so a new seal must lie beyond all others.
create function take_seal(host_id bigint, item jsonb) returns void language plpgsql as $$
declare
	arrived seals := jsonb_populate_record(null::seals, item);
	known text := (select journal from hosts where id = host_id);
	earlier seals;
	previous seals;
begin
	select * into earlier from seals
		where host = host_id and journal = arrived.journal and seq >= arrived.seq
		order by seq limit 1;
	select * into previous from seals
		where host = host_id and journal = arrived.journal and seq < arrived.seq
		order by seq desc limit 1;
	if arrived.seq < earlier.seq and arrived.signed < earlier.signed
		and (previous.seq is null or arrived.signed < now() - interval '1 day') then
		return; -- it was sent again, and the hub has let it expire
	end if;
	insert into seals (host, journal, seq, chain, signed, seal, lasting)
		values (host_id, arrived.journal, arrived.seq, arrived.chain, arrived.signed, arrived.seal,
			earlier.seq is not null
			or date_trunc('hour', previous.signed) is distinct from date_trunc('hour', arrived.signed))
		on conflict do nothing;
	if found and earlier.seq is not null then
		perform raise_alert(host_id, 'seals', format(
			'its new seal of record %s contradicts its seal of record %s, received at %s: '
			'the journal was cut back or rewritten', arrived.seq, earlier.seq, stamp(earlier.received)));
	end if;
	if known is distinct from arrived.journal then
		update hosts set journal = arrived.journal where id = host_id;
	end if;
	if known <> arrived.journal then
		perform raise_alert(host_id, 'journal',
			format('its journal %s was replaced by another, %s', known, arrived.journal));
	end if;
end $$;

-- Adds a record to what is known of its sandbox.
create function note_sandbox(host_id bigint, body jsonb, intervenes boolean) returns void
language plpgsql as $$
declare
	sandbox_id text := body -> 'sandbox' ->> 'id';
	op text := case when body ->> 'kind' = 'sandbox' then body ->> 'op' end;
	moment timestamptz := least((body ->> 'time')::timestamptz, now());
begin
	insert into sandboxes (id, host, started, latest) values (sandbox_id, host_id, moment, moment)
		on conflict (id) do nothing;
	update sandboxes set
		host = host_id,
		name = body -> 'sandbox' ->> 'name',
		info = info || (body -> 'sandbox')
			|| jsonb_strip_nulls(jsonb_build_object('gates', body -> 'gates')),
		state = case when op = 'state' then coalesce(body ->> 'state', state) else state end,
		started = least(started, moment),
		latest = case when ended is null then moment else latest end,
		ended = case when op = 'end' then moment else ended end,
		live = live and op is distinct from 'end',
		risk = coalesce((body -> 'risk')::numeric, risk),
		peak_risk = greatest(peak_risk, (body -> 'risk')::numeric),
		findings = findings + coalesce(jsonb_array_length(body -> 'findings'), 0),
		interventions = interventions + intervenes::integer
	where id = sandbox_id;
end $$;

-- Puts the name that the hub knows into a record or a request, and into the record inside it.
create function name_host(item jsonb, host text) returns jsonb language sql immutable
return case when jsonb_typeof(item -> 'event') = 'object'
	then jsonb_set(item, '{event,host}', to_jsonb(host)) else item end
	|| jsonb_build_object('host', host);

-- Takes what is open and live now. Returns the ids of which the hub has no description.
create function take_state(sender hosts, report jsonb) returns text[] language plpgsql as $$
declare
	open_ids text[] := array(select jsonb_array_elements_text(report -> 'open'));
	live_ids text[] := array(select jsonb_array_elements_text(report -> 'live'));
	item jsonb;
begin
	for item in select jsonb_array_elements(report -> 'requests') loop
		continue when not claim(sender.id, split_part(item ->> 'id', '-', 1));
		continue when not claim(sender.id, item -> 'sandbox' ->> 'id');
		insert into requests (id, host, size, body) values (item ->> 'id', sender.id,
				octet_length(item::text), name_host(item, sender.name))
			on conflict (id) do update
			set host = excluded.host, size = excluded.size, body = excluded.body;
	end loop;
	for item in select jsonb_array_elements(report -> 'sandboxes') loop
		continue when not claim(sender.id, item ->> 'id');
		insert into sandboxes (id, host, name, view) values (item ->> 'id', sender.id, item ->> 'name', item)
			on conflict (id) do update
			set host = excluded.host, name = excluded.name, view = excluded.view;
	end loop;
	if not report ?& '{open,live}' then
		return '{}';
	end if;
	update requests set closed = now()
		where host = sender.id and closed is null and id <> all (open_ids);
	update requests set closed = null
		where host = sender.id and closed is not null and id = any (open_ids);
	update sandboxes set live = false, view = null
		where host = sender.id and live and id <> all (live_ids);
	update sandboxes set live = true
		where host = sender.id and not live and view is not null and id = any (live_ids);
	return array(
		select unnest(open_ids) except select id from requests where host = sender.id and closed is null
		union all
		(select unnest(live_ids) except select id from sandboxes where host = sender.id and live));
end $$;

create function take_records(sender hosts, items jsonb) returns void language plpgsql as $$
declare
	fresh jsonb[];
	item jsonb;
	arrived jsonb;
begin
	for item in select jsonb_array_elements(items) loop
		arrived := name_host(item -> 'record', sender.name);
		continue when not claim(sender.id, split_part(arrived ->> 'id', '-', 1));
		continue when not claim(sender.id, arrived -> 'sandbox' ->> 'id');
		continue when exists (select from records where id = arrived ->> 'id');
		if arrived -> 'sandbox' ->> 'id' is not null then
			perform note_sandbox(sender.id, arrived, (item -> 'intervenes')::boolean);
		end if;
		if arrived ->> 'kind' = 'approval' and arrived ->> 'op' in ('approve', 'deny', 'timeout') then
			update requests set closed = now()
				where id = arrived ->> 'request' and host = sender.id and closed is null;
		end if;
		fresh := fresh || arrived;
	end loop;
	if fresh is null then
		return;
	end if;
	-- Held until the commit, so that a stream which has seen a position has seen all before it.
	perform pg_advisory_xact_lock(2);
	insert into records (id, host, kind, op, request, size, body)
		select one ->> 'id', sender.id, one ->> 'kind', one ->> 'op', one ->> 'request',
			octet_length(one::text), one
		from unnest(fresh) one on conflict do nothing;
	perform pg_notify('cgwarden', 'records');
end $$;

-- The report is as hub/server/report.c has checked and rewritten it.
create function take_report(host_id bigint, report jsonb) returns jsonb language plpgsql as $$
declare
	sender hosts := hear_from(host_id);
	new_key text := report -> 'status' ->> 'journal_key';
	missing text[];
begin
	if (report -> 'turn')::bigint <> sender.turn then
		return jsonb_build_object('accepted', false, 'turn', sender.turn, 'cursor', sender.cursor);
	end if;
	if sender.journal_key <> new_key then
		perform raise_alert(host_id, 'journal',
			format('the key of its seals changed from %s to %s', sender.journal_key, new_key));
	end if;
	update hosts set turn = turn + 1, cursor = coalesce(report ->> 'cursor', cursor),
		status = coalesce(report -> 'status', status), journal_key = coalesce(new_key, journal_key)
		where id = host_id returning * into sender;
	perform raise_alert(host_id, fault.key, fault.value) from jsonb_each_text(report -> 'faults') fault;
	perform take_seal(host_id, item) from jsonb_array_elements(report -> 'seals') item;
	missing := take_state(sender, report);
	perform take_records(sender, report -> 'records');
	return jsonb_build_object('accepted', true, 'turn', sender.turn, 'cursor', sender.cursor,
		'missing', missing, 'bundles', array(select id from sandboxes where host = host_id
			and ended is not null and interventions > 0 and not bundled limit 10));
end $$;

create function take_bundle(host_id bigint, sandbox_id text, bundle_hash text, bundle bytea)
returns void language plpgsql as $$
begin
	perform hear_from(host_id);
	update sandboxes set bundled = ended is not null where id = sandbox_id and host = host_id;
	if not found then
		perform refuse('ENOENT', 'this host has reported no such sandbox');
	end if;
	if bundle = '' then
		perform raise_alert(host_id, 'bundle',
			format('could not send the bundle of sandbox %s, which only the host has now', sandbox_id));
	elsif (select count(*) from bundles where sandbox = sandbox_id) < 8 then
		insert into bundles (host, sandbox, hash, data) values (host_id, sandbox_id, bundle_hash, bundle)
			on conflict do nothing;
	end if;
end $$;

-- The reply to a poll, and whether it is worth sending before the poll's time is up.
create function hand_out(host_id bigint, working bigint[], known_policy bigint,
	out reply jsonb, out has_news boolean) language plpgsql as $$
declare
	sender hosts := hear_from(host_id);
	wanted bigint := coalesce(policy_for(sender.id, sender.labels), 0);
	handed jsonb;
begin
	with chosen as (
		update calls set handed_out = true where id in (
			select id from calls
			where host = host_id and status is null and id <> all (working)
				and (kind = 'answer' or created > now() - interval '30 s')
				and not (kind = 'order' and handed_out)
			-- Approvals that keep failing, as on a full disk, must not keep out a kill or a refusal.
			order by kind <> 'order', kind = 'read', target like '%/approve', id limit 20)
		returning *)
	select jsonb_agg(jsonb_build_object('id', id, 'target', target, 'body', body, 'by', caller,
		'role', role, 'method', case kind when 'read' then 'GET' else 'POST' end) order by id)
		into handed from chosen;
	-- Only the mark on an order has to outlast a crash, so most polls wait for no disk.
	if not exists (select from calls where host = host_id and status is null and kind = 'order') then
		set local synchronous_commit = off;
	end if;
	reply := jsonb_build_object('calls', coalesce(handed, '[]'), 'policy', wanted);
	has_news := handed is not null or wanted <> known_policy;
end $$;

create function take_result(host_id bigint, call_id bigint, result_status integer, result_link text,
	result_body text) returns void language plpgsql as $$
declare
	done calls;
begin
	-- An answer that the collector could not take stays, and is handed out again.
	update calls set status = result_status, link = result_link, result = result_body
		where id = call_id and host = host_id and status is null
			and not (kind = 'answer' and result_status >= 500)
		returning * into done;
	if not found then
		return;
	end if;
	if done.kind <> 'read' then
		insert into audit (actor, action, host, detail) values (done.caller, 'result', host_id,
			jsonb_build_object('call', call_id, 'target', done.target, 'status', result_status,
				'error', left(result_body::jsonb ->> 'error', 1000)));
	end if;
	perform pg_notify('cgwarden', 'call ' || call_id);
end $$;
