
-- Runs the steps that have no answer yet, in order.
-- Once one of a call's steps is denied or fails, those that `follow` it only report.

-- A request is its mode, whether it follows, a manual clock's time, its parts, and a tail: a block's part or a secret.
local last_request, mode, follows, clock, first, stop, tail_length, is_manual, is_alone, run
local count, latest, earliest, lifetime = 1, -1, nil, nil
local halted_at, deleted, unwritten, was_hash

for place = first_step, last_step, 7 do
  count = count + 1
  if not answers[count] then
    local index, request, times = unpack_from('<HI4B', batch, place)
    local RENEW, REPORT, SHARE_SECRET, ID = 1, 2, 5, 6
    if request ~= last_request then
      mode, follows, clock, stop, tail_length, first = unpack_from('<ddddd', batch, request)
      run = mode <= REPORT and update or extras().modes[mode]
      last_request, stop, is_alone = request, first + stop, mode + follows == 0
      -- A lifetime is counted from the clock, so it serves another request only if both are on the server's.
      if is_manual or clock >= 0 then latest = -1 end
      is_manual = clock >= 0
      if not is_manual then clock = server_clock end
    end

    local key, value = keys[index], values[index]
    if not value then
      -- After one hash, the next key is probably a hash too.
      local head = was_hash and redis.pcall('HGET', key, 'head')
      local kind = deleted and deleted[key] and 'none' or type(head) == 'string' and 'hash' or call('TYPE', key).ok
      was_hash = kind == 'hash'
      -- A value of any other type is as foreign as an empty string.
      value = kind ~= 'none' and (was_hash and (head or call('HGET', key, 'head')) or '')
      if was_hash then use_pager().hashes[key] = true end
    end
    local succeeded, out, expires, admitted, now, given, lacks_room = pcall(run, key, value, first, stop, clock, clock, times)

    local failure
    if not succeeded then
      failure, out = out, nil
    elseif admitted or not is_alone then
      if not admitted then admitted, now, given = times, clock, 0 end
      if mode == REPORT then admitted = 1 end
      if admitted == 0 or follows == 1 and halted_at == count - 1 or mode == RENEW and given == 0 then
        halted_at, out, admitted, given = count, nil, 0, 0
        if pager then pager.discard_edits() end
      end
      if lacks_room and tail_length > 0 then
        local could_block, blocked, ends = pcall(update, key, out or value, stop, stop + tail_length, clock, now, 1)
        if could_block then out, expires = blocked, ends end
      elseif mode == SHARE_SECRET and not value then
        value = sub(batch, stop, stop + tail_length - 1)
        values[index] = call('SET', key, value) and value
      elseif out and #out <= 6 then
        -- A Cluster node that is giving the slot away would refuse a key that is gone, so deleting comes last.
        deleted = deleted or {}
        deleted[key], values[index], value, out = index, false, false, nil
        if pager then pager.hashes[key] = nil end
      end
    end

    if out and mode == ID and not expires then
      -- A batch's ids are mostly neighbours, so their key is written once, at the end.
      unwritten = unwritten or {}
      unwritten[key], values[index] = index, out
    elseif out then
      if expires and (expires > latest or expires < earliest) then
        lifetime, earliest, latest = lifetime_until(expires, clock, is_manual)
      end
      -- Redis refuses for lack of memory only a script's first write, so a batch is written whole or not at all.
      if not (pager and pager.write(key, out, expires and lifetime)) then
        if expires then call('SET', key, out, 'PX', lifetime) else call('SET', key, out, 'KEEPTTL') end
      end
      value, values[index] = out, out
    end

    local report = ''
    if pager then
      if succeeded and pager.hashes[key] then
        if not admitted then admitted, now, given = times, clock, 0 end
        succeeded, report = pcall(pager.report, key, value, now)
        failure = report
      end
      pager.end_step()
    end
    if not succeeded then
      halted_at, answers[count] = count, extras().failure(failure, value)
    else
      if mode == ID or not value then value = '' end
      -- A secret is any bytes, so sent alone it could start with the zero that announces news.
      local has_news = admitted and (admitted ~= times or now ~= clock or given > 0 or report ~= '' or mode == SHARE_SECRET)
      answers[count] = has_news and pack('<Bdddd', 0, admitted, now, given, #report) .. report .. value or value
    end
  end
end

if unwritten then
  for key, index in pairs(unwritten) do call('SET', key, values[index], 'KEEPTTL') end
end
if deleted then
  for key, index in pairs(deleted) do
    if not values[index] then call('DEL', key) end
  end
end
return reply(answers)
