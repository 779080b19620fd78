
-- The shortcut, for a check of one limit whose key is new or holds only that limit's state. It only ever declines:
-- a step that it leaves without an answer goes the general way, in main.lua.
--
-- It runs before the rest of the script's functions are made, which would add a fifth to a call on a Cluster.
-- A log that needs one of them (for pages, or a greater cost than its runs can hold) raises an error, and is declined.

local unanswered = (last_step - first_step) / 7 + 1
for place = first_span, first_step - 1, 11 do
  local first_key, last_key, first_answer, times, request = unpack_from('<HHHBI4', batch, place)
  local clock, _, block_length, kind, tag, window, count, most, amount, extra =
    unpack_from('<dddddddddd', batch, request + 16)
  local STRICT_WINDOW, SLIDING_LOG, FIXED_WINDOW, SLIDING_COUNTER = 0, 1, 4, 5
  local algorithm = kind <= SLIDING_LOG and log or kind == FIXED_WINDOW and fixed_window
    or kind == SLIDING_COUNTER and sliding_counter or token_bucket
  local is_manual, latest, earliest, lifetime = clock >= 0, -1, nil, nil
  if not is_manual then clock = server_clock end
  -- MGET shows a hash as it does a new key, and the key of a long sliding log is often a hash.
  local may_be_new = kind ~= SLIDING_LOG or count <= 256
  if kind == SLIDING_LOG then count = false end
  most, amount = most - amount * (times - 1), amount * times

  for index = first_key, last_key do
    local key, stored = keys[index], values[index]
    local value, from, to = stored, 16, nil
    if not stored then
      if may_be_new and call('TYPE', key).ok == 'none' then value, from, to = blank_value(), 7, 29 end
    elseif #stored > 15 then
      local magic, found, length = unpack_from('<HxxxxI6I3', stored)
      to = magic == 0x01F7 and found == tag and length + 15 == #stored and #stored
    end
    if to then
      local _, _, used, answer, expires, is_covered =
        pcall(algorithm, tag, value, from, clock, most, amount, window, count, extra, to)
      if is_covered then
        values[index] = call('SET', key, answer, 'KEEPTTL') and answer
      elseif answer then
        if expires > latest or expires < earliest then
          lifetime, earliest, latest = lifetime_until(expires, clock, is_manual)
        end
        values[index] = call('SET', key, answer, 'PX', lifetime) and answer
      elseif used and times == 1 and block_length == 0 then
        answer = pack('<Bdddd', 0, 0, clock, 0, 0) .. (stored or '')
      end
      if answer then answers[first_answer + index - first_key], unanswered = answer, unanswered - 1 end
    end
  end
end
if unanswered == 0 then return reply(answers) end
