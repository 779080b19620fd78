
-- Runs a batch of calls in order, and returns an answer for each. wire.rs is the other side.
--
--   KEYS     each call's keys in turn
--   ARGV[1]  '1' on a Cluster
--   ARGV[2]  four random bytes to mark new entries with, then a byte for each call: the number of its request
--   ARGV[3…] the requests, which calls share

local CHECK, CHARGE, REFUND, REFILL, RESET = 1, 2, 3, 4, 5
local ANSWER = '<ddddddd'

-- TIME moves on during a script, so it is read once.
local time = call('TIME')
local server_clock = time[1] * 1e6 + time[2]
local values = #KEYS > 0 and call('MGET', unpack(KEYS))
local next_mark = unpack_from('<I4', ARGV[2])
-- By key: the entry once it has been read, or false if the value has changed since MGET.
local entries, changed, grace = {}, {}, 1

local function read_request(bytes)
  local verb, key_count, clock, charged_at, mark, place = unpack_from('<ddddd', bytes)
  -- A test's clock may stand still while Redis's runs on.
  if clock < 0 then clock = server_clock else grace = 86400000 end
  local request = { verb = verb, key_count = key_count, clock = clock, charged_at = charged_at, mark = mark }
  while place <= #bytes do
    local key, tag, window, count, capacity, cost, need, stagger, after = unpack_from('<dddddddd', bytes, place)
    request[#request + 1] = {
      key = key, tag = tag, window = window, count = count, capacity = capacity,
      cost = cost, need = need, stagger = stagger,
    }
    place = after
  end
  local limit = #request == 1 and request[1]
  if verb == CHECK and limit and limit.tag % 256 == STRICT_WINDOW and limit.count > SLICES and limit.cost > 0 then
    local width = time_width(limit.window)
    request.usual, limit.time_format, limit.time_span = limit, '<I' .. DIGITS[width], 256 ^ width
  end
  return request
end

local function entry_at(index)
  local key = KEYS[index]
  local entry = entries[key]
  if not entry then
    entry = read_entry(key, entry == false and call('GET', key) or values[index])
    entries[key] = entry
  end
  return entry
end

local function note_change(entry, clock)
  if not entry.clock then changed[#changed + 1] = entry.key end
  entry.clock = clock
end

-- Checks or charges every limit of every key, all or nothing.
local function decide(request, offset)
  local states, times, clock = {}, {}, request.clock
  for index = 1, #request do
    local limit = request[index]
    local entry = entry_at(offset + limit.key)
    local s = find_state(entry, limit.tag) or decode_state(entry, limit.tag)
    states[index], times[limit.key] = s, max(times[limit.key] or clock, s.written)
  end
  local is_charge, goes_ahead = request.verb == CHARGE, true
  for index = 1, is_charge and 0 or #request do
    local limit, s = request[index], states[index]
    goes_ahead = goes_ahead and s.algorithm.used(s, limit, times[limit.key]) + limit.need <= limit.capacity
  end
  for index = 1, goes_ahead and #request or 0 do
    local limit, entry = request[index], states[index].entry
    -- An earlier limit of this call may have added the state.
    local s = find_state(entry, limit.tag)
    if limit.cost > 0 then
      if not s then s, entry[#entry + 1] = states[index], states[index] end
      if not entry.mark then entry.mark, next_mark = next_mark, (next_mark + 1) % 2 ^ 32 end
      s.algorithm.record(s, limit, max(times[limit.key], s.written))
      note_change(entry, clock)
    end
    states[index] = s or states[index]
  end
  local answers = {}
  for index = 1, #request do
    local limit, s = request[index], states[index]
    local now = max(times[limit.key], s.written)
    local cost = is_charge and 1 or goes_ahead and 0 or limit.need
    local mark = goes_ahead and (s.entry.mark or 0) or -1
    answers[index] = pack(ANSWER, mark, times[limit.key], now, s.algorithm.report(s, limit, now, cost))
  end
  return answers[2] and table.concat(answers) or answers[1]
end

-- The usual check, in a third of the time: one strict window that has room, has nothing to drop, and
-- adds the cost to its newest run. It overwrites a few bytes and builds no table. Otherwise it returns nothing.
local function join_newest_run(limit, now, index)
  local key, value = KEYS[index], values[index]
  if not value or #value < 38 or entries[key] ~= nil then return end
  local format, mark, tag, length, newest, total, last, run_length = unpack_from('<I2I4I6I3I7I5I5I5', value)
  local window, cost, age = limit.window, limit.cost, now - newest + run_length
  if format ~= VERSION * 256 + MAGIC or tag ~= limit.tag or #value < 15 + length then return end
  if now < newest or total == 0 or total + cost > limit.capacity or age > window / SLICES then return end
  local oldest = now
  if length > 23 then
    oldest = newest - (newest - unpack_from(limit.time_format, value, 39)) % limit.time_span
    if now >= oldest + window then return end
  end
  call('SETRANGE', key, '15', pack('<I7I5I5I5', now, total + cost, last + cost, age))
  entries[key] = false
  return pack(ANSWER, mark, now, now, total + cost, now, oldest, 0)
end

local function give_back(request, offset)
  local entry, most = entry_at(offset + 1), 0
  local is_refill = request.verb == REFILL
  -- An entry made since a reset has another mark.
  if not is_refill and entry.mark ~= request.mark then return 0 end
  for _, limit in ipairs(request) do
    local s = find_state(entry, limit.tag)
    local now = s and max(request.clock, s.written)
    local charged_at = s and (is_refill and now or min(request.charged_at, now))
    if s and now - charged_at < limit.window then
      most = max(most, s.algorithm.refund(s, limit, now, charged_at))
      note_change(entry, request.clock)
    end
  end
  return most
end

-- Also clears a value that cannot be read, which nothing else will touch.
local function reset(request, offset)
  local key = KEYS[offset + 1]
  local is_readable, entry = pcall(entry_at, offset + 1)
  local was_live = not is_readable
  for _, s in ipairs(is_readable and entry or {}) do
    was_live = was_live or s.algorithm.expires(s) > request.clock
  end
  entries[key] = new_entry(key)
  entries[key].clock = is_readable and entry.clock
  note_change(entries[key], request.clock)
  return was_live and 1 or 0
end

-- A call that fails is answered with a status that says why, and the others carry on.
local function run(request, offset)
  local verb = request.verb
  local succeeded, answer = pcall(verb <= CHARGE and decide or verb == RESET and reset or give_back, request, offset)
  return succeeded and answer or { ok = type(answer) == 'table' and answer.err or answer }
end

local requests, answers, offset = {}, {}, 0
for index = 3, #ARGV do requests[index - 3] = read_request(ARGV[index]) end
local order = { string.byte(ARGV[2], 5, -1) }
for index = 1, #order do
  local request = requests[order[index]]
  answers[index] = request.usual and join_newest_run(request.usual, request.clock, offset + 1) or run(request, offset)
  offset = offset + request.key_count
end
-- Redis refuses for lack of memory only a script's first write, so a batch is written whole or not at all.
for index = 1, #changed do write_entry(entries[changed[index]], grace) end
return answers
