
-- Works out what a step does to a key's `stored` value (nil if it has none), `times` over, and writes nothing.
-- Returns:
--
--   out         the new value, if it has changed
--   expires     until when Redis must keep the key, unless the expiry that it has will do
--   admitted    how many of the times went ahead; this and the rest are nil if there is no more to say than the value
--   now         the key's time
--   given       the most that any state gave back
--   lacks_room  whether some of the times are kept out by a limit, rather than by a block or a waiter's claim
--
-- The step has a part for each state that it touches, in the batch from `first` to before `stop`. A part is:
--
--   kind, tag      how to treat the state, and its name
--   window, count  a limit's; other kinds use these and `extra` for the arguments that they pass on below
--   most           the most that may be in use
--   amount         how much to record, or if negative to refund; the charge's time and mark then follow the part
--   extra          a log's time width, or a fixed window's stagger
local function update(key, stored, first, stop, clock, now, times)
  local NO_SECTION = '\247\1\0\0\0\0\0\0\0\0\0\0\0\0\0'
  local magic, mark, found, length, from = unpack_from('<I2I4I6I3', stored or NO_SECTION)
  if magic ~= 0x01F7 then error('FOREIGN', 0) end
  local value, place, admitted, given = stored or sub(blank_value(), 1, 6), first, times, 0
  -- `has_others` says that `out` may lack some of the stored sections, which must then be carried over.
  local out, expires, is_covered, has_others, lacks_room, is_cleared

  while true do
    local kind, tag, window, count, most, amount, extra, after = unpack_from('<ddddddd', batch, place)
    local source, charged_at, receipt_mark = value, nil, nil
    if found ~= tag then
      has_others, from, length = stored, find_section(value, tag)
      if not from then source, from, length = pack('c6c37', value, string.rep('\0', 37)), 7, 23 end
    end
    local to = from + length - 1
    if amount < 0 then
      charged_at, receipt_mark, after = unpack_from('<dd', batch, after)
      amount, charged_at = -amount, charged_at < now and charged_at or now
      -- A reset changes the key's mark, which voids the receipts from before it.
      local is_void = receipt_mark >= 0 and receipt_mark ~= mark and extras().was_cleared(value, tag, mark - receipt_mark)
      if source ~= value or is_void or now - charged_at >= window then
        amount, charged_at = 0, nil
      end
    elseif times > 1 then
      most, amount = most - amount * (times - 1), amount * times
    end

    local STRICT_WINDOW, LAST_LOG, FIXED_WINDOW = 0, 3, 4
    local written, used, new, ends, is_new_covered
    if kind <= LAST_LOG then
      local merging_count = kind == STRICT_WINDOW and count
      if charged_at then
        local SLOT_FREED, SLOT_RENEWED = 2, 3
        local refund = refunds()[kind == SLOT_FREED and 'slot' or kind == SLOT_RENEWED and 'renew'
          or receipt_mark < 0 and 'oldest' or 'charge']
        written, used, new, ends, is_new_covered =
          refund(tag, source, from, now, amount, charged_at, window, merging_count, to, extra, key)
      else
        written, used, new, ends, is_new_covered =
          log(tag, source, from, now, most, amount, window, merging_count, extra, to, key)
      end
      if pager then pager.note(tag, window, count, most + amount / times * (times - 1), extra) end
    elseif kind == FIXED_WINDOW then
      written, used, new, ends, is_new_covered =
        fixed_window(tag, source, from, now, most, amount, window, count, extra, to, key, charged_at)
    else
      local SLIDING_COUNTER, TOKEN_BUCKET, CALENDAR, BLOCK, TURN = 5, 6, 7, 8, 9
      if kind == TOKEN_BUCKET then
        written, used, new, ends = token_bucket(tag, source, from, now, most, amount, window, count, extra, to, key, charged_at)
      elseif kind == CALENDAR then
        local earliest, turn, second, third, after_turns = unpack_from('<dddd', batch, after)
        after, turn = after_turns, now >= earliest and (now < turn and turn or now < second and second or now < third and third)
        if not (turn or charged_at) and (amount > 0 or most < 1 / 0) then error('CLOCK', 0) end
        -- A calendar's state may be ahead of the key's time, and does not move it.
        written = now
        repeat written, used, new, ends, is_new_covered =
          fixed_window(tag, source, from, written, most, amount, nil, count, turn, to, key, charged_at)
        until used
        written = 0
      elseif kind == SLIDING_COUNTER then
        written, used, new, ends, is_new_covered =
          sliding_counter(tag, source, from, now, most, amount, window, count, extra, to, key, charged_at)
      elseif kind == BLOCK then
        written, used, new, ends = extras().block(tag, source, from, now, window)
        if window == 0 then given = used end
      elseif kind == TURN then
        written, used, new, ends = extras().turn(tag, source, from, now, extra, count, window)
        if used > most then admitted, used = 0, 0 end
      else
        value, given = extras().clear(key, value, tag, now)
        written, used, is_cleared = 0, 0, true
      end
    end

    if not new then
      if written > now then
        -- The key's time never runs backwards.
        if pager then pager.discard_edits() end
        return update(key, stored, first, stop, clock, written, times)
      elseif used > most then
        local fitting = times > 1 and times + math.floor((most - used) / (amount / times)) or 0
        if fitting < admitted then admitted = fitting > 0 and fitting or 0 end
        lacks_room = true
      end
      has_others = stored
    elseif out then
      out, is_covered = out .. sub(new, 7), is_covered and is_new_covered
      if ends > expires then expires = ends end
    else
      out, expires, is_covered = new, ends, is_new_covered
    end
    if charged_at and used > given then given = used end

    place = after
    if place >= stop then
      if has_others or stored and to ~= #stored then
        local block = most < 1 / 0 and find_section(value, BLOCK_TAG)
        if block and unpack_from('<I7', value, block + 19) > now then admitted, lacks_room = 0, false end
        if admitted == times and (out or is_cleared) then
          out, expires = extras().carry(out or sub(value, 1, 6), expires or 0, key, value, clock)
        end
      end
      break
    end
    if source == value and not is_cleared and to < #value then
      found, length, from = unpack_from('<I6I3', value, to + 1)
    else
      found = nil
    end
  end

  if is_covered then expires = nil end
  if admitted == times then
    if now == clock and given == 0 and not is_cleared then return out, expires end
    return out, expires, times, now, given
  end
  if pager then pager.discard_edits() end
  out = nil
  if admitted > 0 then out, expires = update(key, stored, first, stop, clock, now, admitted) end
  return out, expires, admitted, now, 0, lacks_room
end
