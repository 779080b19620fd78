
-- The shortcut, for a check of one limit whose key holds that limit's state and no other. It only ever declines:
-- a step that it leaves without an answer goes the general way, in main.lua.
--
-- It runs before the rest of the script's functions are made, which on a Cluster is most of a call's work.
-- A log that needs one of them (for pages, or a greater cost than its runs can hold) raises an error, and is declined.

local unanswered = (last_step - first_step) / 7 + 1
for place = first_span, first_step - 1, 11 do
  local first_key, last_key, first_answer, times, request = unpack_from('<HHHBI4', batch, place)
  local clock, _, tail_length, kind, tag, window, count, most, amount, extra = unpack_from('<dddddddddd', batch, request + 16)
  local STRICT_WINDOW, SLIDING_LOG, FIXED_WINDOW, SLIDING_COUNTER = 0, 1, 4, 5
  local algorithm = kind <= SLIDING_LOG and log or kind == FIXED_WINDOW and fixed_window
    or kind == SLIDING_COUNTER and sliding_counter or token_bucket
  local is_manual, latest, earliest, lifetime = clock >= 0, -1, nil, nil
  if not is_manual then clock = server_clock end
  if kind == SLIDING_LOG then count = false end
  most, amount = most - amount * (times - 1), amount * times

  for index = first_key, last_key do
    local value = values[index]
    local to = value and #value
    if to and to > 15 then
      local magic, found, length = unpack_from('<HxxxxI6I3', value)
      if magic == 0x01F7 and found == tag and length + 15 == to then
        local _, _, used, out, expires, is_covered =
          pcall(algorithm, tag, value, 16, clock, most, amount, window, count, extra, to)
        if is_covered then
          call('SET', keys[index], out, 'KEEPTTL')
        elseif out then
          if expires > latest or expires < earliest then
            lifetime, earliest, latest = lifetime_until(expires, clock, is_manual)
          end
          call('SET', keys[index], out, 'PX', lifetime)
        elseif used and times == 1 and tail_length == 0 then
          answers[first_answer + index - first_key], unanswered = pack('<Bdddd', 0, 0, clock, 0, 0) .. value, unanswered - 1
        end
        if out then values[index], answers[first_answer + index - first_key], unanswered = out, out, unanswered - 1 end
      end
    end
  end
end
if unanswered == 0 then return reply(answers) end
