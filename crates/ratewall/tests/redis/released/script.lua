-- The script of release 0.1.0, exactly as it sends it. Never edit it.
-- The script's first part. mod.rs joins the files, and wire.rs is the other side.
--
--   KEYS      each call's keys in turn
--   ARGV[1]   '1' on a Cluster
--   ARGV[2]   four random bytes to mark new entries with, then for each call a byte: its request's number
--   ARGV[3…]  the requests, which calls share
--
-- Lua's numbers are doubles, so every value here is a whole number below 2^53.
-- Times are microseconds since the Unix epoch.

local call, pack, unpack_from = redis.call, struct.pack, struct.unpack

local MAGIC, VERSION = 0xF7, 1
local STRICT_WINDOW, SLIDING_LOG, FIXED_WINDOW, SLIDING_COUNTER, TOKEN_BUCKET = 1, 2, 3, 4, 5
local CHECK, CHARGE, REFUND, REFILL, RESET = 1, 2, 3, 4, 5
local SLICES = 32

-- How many low bytes of a time tell it from every other within one window, and their format.
local function time_width(window)
  local width = 2
  while 256 ^ width <= window do width = width + 1 end
  return width, 'I' .. string.char(48 + width)
end

-- For each of KEYS, its value: false if it is missing or not a string.
local values = #KEYS > 0 and call('MGET', unpack(KEYS))
-- By key: its entry once that has been read, or false if the value has changed since MGET.
local entries = {}
local function build_verbs()
-- Each algorithm, here and in log.lua, mirrors its namesake in src/algorithm, with these functions of a state `s`:
--
--   decode(bytes, from, to, window)    the state in those bytes; with none, that of a new key
--   encode(s)
--   expires(s)                         when it starts to decide as a new key does
--   used(s, limit, now)
--   record(s, limit, now)
--   refund(s, limit, now, charged_at)  returns how much was given back
--   report(s, limit, now, cost)        four numbers from which Rust works out the waits

local ceil, min, max, sub = math.ceil, math.min, math.max, string.sub

local MAX_COUNT = 1e12

-- The quotient and remainder of a * b / divisor, for a divisor below 2^45.
-- A quotient past 2^53 is not exact, and is only ever compared with smaller numbers.
local function multiply_divide(a, b, divisor)
  local product = a * b
  if product < 2 ^ 53 then
    local remainder = product % divisor
    return (product - remainder) / divisor, remainder
  end
  -- Long multiplication by b, seven bits at a time.
  local rest = a % divisor
  local quotient, remainder = 0, 0
  for shift = 49, 0, -7 do
    local sum = remainder * 128 + rest * (math.floor(b / 2 ^ shift) % 128)
    remainder = sum % divisor
    quotient = quotient * 128 + (sum - remainder) / divisor
  end
  return quotient + (a - rest) / divisor * b, remainder
end

local function multiply_divide_up(a, b, divisor)
  local quotient, remainder = multiply_divide(a, b, divisor)
  return remainder > 0 and quotient + 1 or quotient
end

local function fixed_window()
  local FORMAT = '<I7I5I7I7'
  return {
    decode = function(bytes, from)
      local written, used, opened, ends = 0, 0, 0, 0
      if bytes then written, used, opened, ends = unpack_from(FORMAT, bytes, from) end
      return { written = written, used = used, opened = opened, ends = ends }
    end,
    encode = function(s) return pack(FORMAT, s.written, s.used, s.opened, s.ends) end,
    expires = function(s) return s.ends end,
    used = function(s, _, now) return now < s.ends and s.used or 0 end,
    record = function(s, limit, now)
      if now >= s.ends then
        s.used, s.opened, s.ends = 0, now, now + limit.window - (now + limit.stagger) % limit.window
      end
      s.used, s.written = min(s.used + limit.cost, MAX_COUNT), now
    end,
    refund = function(s, limit, now, charged_at)
      if charged_at < s.opened or now >= s.ends then return 0 end
      local taken = min(limit.cost, s.used)
      s.used = s.used - taken
      return taken
    end,
    report = function(s) return s.used, s.ends, 0, 0 end,
  }
end

local function sliding_counter()
  local FORMAT = '<I7I5I5I7'

  -- The counters for the window that holds `now`, and its end.
  local function at(s, now)
    if now < s.ends then return s.previous, s.current, s.ends end
    return now < s.ends + s.window and s.current or 0, 0, now - now % s.window + s.window
  end

  return {
    decode = function(bytes, from, _, window)
      local written, previous, current, ends = 0, 0, 0, 0
      if bytes then written, previous, current, ends = unpack_from(FORMAT, bytes, from) end
      return { written = written, previous = previous, current = current, ends = ends, window = window }
    end,
    encode = function(s) return pack(FORMAT, s.written, s.previous, s.current, s.ends) end,
    expires = function(s) return s.ends + s.window end,
    used = function(s, _, now)
      local previous, current, ends = at(s, now)
      return current + multiply_divide_up(previous, ends - now, s.window)
    end,
    record = function(s, limit, now)
      s.previous, s.current, s.ends = at(s, now)
      s.current, s.written = min(s.current + limit.cost, MAX_COUNT), now
    end,
    refund = function(s, limit, _, charged_at)
      local counter = charged_at + s.window >= s.ends and 'current' or 'previous'
      local taken = min(limit.cost, s[counter])
      s[counter] = s[counter] - taken
      return taken
    end,
    report = function(s) return s.previous, s.current, s.ends, 0 end,
  }
end

-- The tokens in use are `whole` ones and `parts` of 1/window, because one number cannot hold both.
local function token_bucket()
  local FORMAT = '<I7I5I6I5I7I7'
  local MAX_WAIT = 36525 * 86400e6

  local function in_use(s, limit, now)
    if now >= s.full then return 0, 0 end
    local window, parts = limit.window, s.parts
    if s.window_ms * 1000 ~= window then parts = multiply_divide_up(parts, window / 1000, s.window_ms) end
    local refilled, refilled_parts = multiply_divide(now - s.written, limit.count, window)
    parts = parts - refilled_parts
    local whole = s.whole - refilled + math.floor(parts / window)
    if whole < 0 then return 0, 0 end
    return whole, parts % window
  end

  local function used(s, limit, now)
    local whole, parts = in_use(s, limit, now)
    return parts > 0 and whole + 1 or whole
  end

  local function write(s, limit, now, whole, parts)
    local wait = MAX_WAIT
    if limit.count > 0 then
      local quotient, remainder = multiply_divide(whole, limit.window, limit.count)
      wait = min(quotient + ceil((remainder + parts) / limit.count), MAX_WAIT)
    end
    s.whole, s.parts, s.window_ms, s.written, s.full = whole, parts, limit.window / 1000, now, now + wait
  end

  return {
    decode = function(bytes, from)
      local written, whole, parts, window_ms, opened, full = 0, 0, 0, 0, 0, 0
      if bytes then written, whole, parts, window_ms, opened, full = unpack_from(FORMAT, bytes, from) end
      return { written = written, whole = whole, parts = parts, window_ms = window_ms, opened = opened, full = full }
    end,
    encode = function(s) return pack(FORMAT, s.written, s.whole, s.parts, s.window_ms, s.opened, s.full) end,
    expires = function(s) return s.full end,
    used = used,
    record = function(s, limit, now)
      local whole, parts = in_use(s, limit, now)
      if whole + parts == 0 then s.opened = now end
      whole = whole + limit.cost
      if whole >= MAX_COUNT then whole, parts = MAX_COUNT, 0 end
      write(s, limit, now, whole, parts)
    end,
    refund = function(s, limit, now, charged_at)
      local taken = min(limit.cost, used(s, limit, now))
      if charged_at < s.opened or taken == 0 then return 0 end
      local whole, parts = in_use(s, limit, now)
      if limit.cost > whole then whole, parts = 0, 0 else whole = whole - limit.cost end
      write(s, limit, now, whole, parts)
      return taken
    end,
    report = function(s, limit, now)
      local whole, parts = in_use(s, limit, now)
      return whole, parts, s.full, 0
    end,
  }
end

-- strict-window if `merging`, otherwise sliding-log.
--
-- The newest run is `written` (its time), `last` (its cost) and `run_length`. The older
-- ones lie in pages numbered `first` to `top`, oldest first. A page has:
--
--   runs    for each, the low bytes of its time, and its cost less 1 in `width` bytes
--   before  the running sum of the costs in earlier pages, modulo WRAP
--   floor   a time before all its runs, and not before any run of an earlier page
--
-- The top page is the state itself. Only a long sliding log has others, each in a
-- field of its own, so that a check reads and writes just the two ends.
local function log(merging)
  local LOG_HEAD = '<I7I5I5I5B'
  local COST_FORMATS = { [0] = 'I0', 'I1', 'I2', 'I3', 'I4', 'I5' }
  local PAGE_RUNS, WRAP, CLOSED, HAS_PAGES = 2 * SLICES, 2 ^ 40, 2 ^ 40 - 1, 128

  local function run_format(s, width) return '<' .. s.time_format .. COST_FORMATS[width] end

  local function field(s, number) return string.format('%d:%d', s.window / 1000, number) end

  local function page(s, number)
    if number == s.top then return s end
    s.pages = s.pages or {}
    if not s.pages[number] then
      local bytes = call('HGET', s.entry.key, field(s, number)) or error('FOREIGN', 0)
      local before, floor, width, from = unpack_from('<I5I7B', bytes)
      s.pages[number] = { before = before, floor = floor, width = width, runs = sub(bytes, from) }
    end
    return s.pages[number]
  end

  -- Has the page written when the batch ends, or with none, deleted.
  local function save(s, number, p)
    if p == s then return end
    s.pages, s.entry.fields = s.pages or {}, s.entry.fields or {}
    s.pages[number] = p
    s.entry.fields[field(s, number)] = p and pack('<I5I7B', p.before, p.floor, p.width) .. p.runs or false
  end

  local function delete_pages(s, up_to)
    for number = s.first, up_to - 1 do save(s, number, nil) end
    s.first = up_to
  end

  -- Finds the first run that is later than `time` and brings the sum of costs to `cost`.
  -- Returns its time and the sum before it and, unless it is the newest, its page, place and cost.
  local function seek(s, time, cost)
    local start, sum = s.first, 0
    if start < s.top then
      -- It is nearly always in the first page, so the search begins by ruling out the second.
      local base, middle, high = page(s, start).before, start + 1, s.top
      while start < high do
        local p = page(s, middle)
        local before = (p.before - base) % WRAP
        if p.floor <= time or before < cost then start, sum = middle, before else high = middle - 1 end
        middle = ceil((start + high) / 2)
      end
    end
    local newest, span = s.written, 256 ^ s.time_width
    for number = start, s.top do
      local p = page(s, number)
      local runs, place = p.runs, 1
      local format = runs ~= '' and run_format(s, p.width)
      while place <= #runs do
        local low, extra, after = unpack_from(format, runs, place)
        local run_time = newest - (newest - low) % span
        if run_time > time and sum + extra + 1 >= cost then return run_time, sum, number, place, extra + 1 end
        sum, place = sum + extra + 1, after
      end
    end
    return newest, sum
  end

  local function used(s, _, now)
    if now >= s.written + s.window then return 0 end
    local _, gone = seek(s, now - s.window, 0)
    return s.total - gone
  end

  local function drop_through(s, time)
    local _, gone, number, place = seek(s, time, 0)
    if not number then
      delete_pages(s, s.top)
      if s.written <= time then s.last = 0 end
      s.runs, s.width, s.total = '', 0, s.last
    elseif gone > 0 then
      local p = page(s, number)
      p.before, p.runs, s.total = (page(s, s.first).before + gone) % WRAP, sub(p.runs, place), s.total - gone
      delete_pages(s, number)
      save(s, number, p)
    end
  end

  local function is_top_full(s) return #s.runs >= PAGE_RUNS * (s.time_width + s.width) end

  -- Moves the newest run to the older ones.
  local function push(s)
    if is_top_full(s) and s.entry:make_paged() then
      local before = (page(s, s.first).before + s.total - s.last) % WRAP
      save(s, s.top, { before = s.before, floor = s.floor, width = s.width, runs = s.runs })
      s.top, s.before, s.floor, s.width, s.runs = s.top + 1, before, s.written - 1, 0, ''
    end
    local width = s.width
    while s.last > 256 ^ width do width = width + 1 end
    if width > s.width then
      local padding = string.rep('\0', width - s.width)
      s.runs = string.gsub(s.runs, string.rep('.', s.time_width + s.width), function(run) return run .. padding end)
      s.width = width
    end
    s.runs = s.runs .. pack(run_format(s, width), s.written, s.last - 1)
  end

  -- Drops the newest run. The one before takes its place, and nothing more may join that.
  local function pop(s)
    while s.runs == '' and s.first < s.top do
      local p = page(s, s.top - 1)
      s.top, s.before, s.floor, s.width, s.runs = s.top - 1, p.before, p.floor, p.width, p.runs
      save(s, s.top, nil)
    end
    s.last, s.run_length = 0, CLOSED
    if s.runs ~= '' then
      local place = #s.runs - s.time_width - s.width + 1
      local low, extra = unpack_from(run_format(s, s.width), s.runs, place)
      s.written, s.last = s.written - (s.written - low) % 256 ^ s.time_width, extra + 1
      s.runs = sub(s.runs, 1, place - 1)
    end
  end

  return {
    decode = function(bytes, from, to, window)
      local written, total, last, run_length, width, runs = 0, 0, 0, 0, 0, ''
      local first, top, before, floor = 0, 0, 0, 0
      local time_bytes, time_format = time_width(window)
      if bytes then
        written, total, last, run_length, width, from = unpack_from(LOG_HEAD, bytes, from)
        if width >= HAS_PAGES then
          width = width - HAS_PAGES
          first, top, before, floor, from = unpack_from('<I6I6I5I7', bytes, from)
        end
        runs = sub(bytes, from, to)
      end
      return {
        written = written, total = total, last = last, run_length = run_length,
        runs = runs, width = width, before = before, floor = floor, first = first, top = top,
        window = window, time_width = time_bytes, time_format = time_format,
      }
    end,
    encode = function(s)
      if s.first == s.top then return pack(LOG_HEAD, s.written, s.total, s.last, s.run_length, s.width) .. s.runs end
      return pack(LOG_HEAD, s.written, s.total, s.last, s.run_length, s.width + HAS_PAGES)
        .. pack('<I6I6I5I7', s.first, s.top, s.before, s.floor) .. s.runs
    end,
    expires = function(s) return s.written + s.window end,
    discard = function(s) delete_pages(s, s.top) end,
    used = used,
    record = function(s, limit, now)
      drop_through(s, now - s.window)
      local cost = min(limit.cost, MAX_COUNT - s.total)
      if cost == 0 then return end
      local age = now - s.written + s.run_length
      local merges = merging and (age <= s.window / SLICES and max(limit.count, s.total) > SLICES or is_top_full(s))
      if s.total > 0 and (merges or now == s.written) then
        s.last, s.run_length = s.last + cost, min(age, CLOSED)
      else
        if s.total > 0 then push(s) end
        s.last, s.run_length = cost, 0
      end
      s.total, s.written = s.total + cost, now
    end,
    refund = function(s, limit, _, charged_at)
      local time, _, number, place, cost = seek(s, charged_at - 1, 0)
      local taken = min(limit.cost, cost or s.last)
      if number then
        local p = page(s, number)
        local rest = taken < cost and pack(run_format(s, p.width), time, cost - taken - 1) or ''
        p.runs = sub(p.runs, 1, place - 1) .. rest .. sub(p.runs, place + s.time_width + p.width)
        save(s, number, p)
        for later = number + 1, s.top do
          p = page(s, later)
          p.before = (p.before - taken) % WRAP
          save(s, later, p)
        end
      elseif taken < s.last then
        s.last = s.last - taken
      else
        pop(s)
      end
      s.total = s.total - taken
      return taken
    end,
    -- The usage, and the times of the runs whose leaving empties the log, frees one unit and frees `cost`.
    report = function(s, limit, now, cost)
      local in_use, capacity = used(s, limit, now), limit.capacity
      local frees_one = seek(s, -1, s.total - min(in_use, capacity) + 1)
      local frees_cost = in_use + cost > capacity and cost <= capacity and seek(s, -1, s.total - capacity + cost)
      return in_use, s.written, frees_one, frees_cost or 0
    end,
  }
end

-- An entry is all that one Redis key holds: a state for each algorithm and window in use.
-- docs/redis.md has the bytes. Entries are read once and written once, when the batch ends.

local IS_CLUSTER = ARGV[1] == '1'

-- Redis runs the whole script each time, so an algorithm is built only when it is needed.
local algorithms = {}

local function algorithm_of(tag)
  local id = tag % 256
  algorithms[id] = algorithms[id]
    or (id == STRICT_WINDOW or id == SLIDING_LOG) and log(id == STRICT_WINDOW)
    or id == FIXED_WINDOW and fixed_window()
    or id == SLIDING_COUNTER and sliding_counter()
    or id == TOKEN_BUCKET and token_bucket()
    or error('VERSION', 0)
  return algorithms[id]
end

-- Lets the entry have pages, for which its key must become a hash. Says whether it can.
local function make_paged(entry)
  -- That takes a DEL, after which a node that is giving the slot away would refuse the key.
  -- Such a node refuses any missing key of the slot, and the log waits for the move to end.
  entry.is_paged = entry.is_paged or not IS_CLUSTER or redis.pcall('EXISTS', 'rw:{' .. entry.key .. '}') == 0
  return entry.is_paged
end

local function new_entry(key)
  return { key = key, make_paged = make_paged, mark = false, clock = false }
end

local function decode_state(entry, tag, bytes, from, to)
  local algorithm = algorithm_of(tag)
  local s = algorithm.decode(bytes, from, to, (tag - tag % 256) / 256 * 1000)
  s.tag, s.algorithm, s.entry = tag, algorithm, entry
  return s
end

-- `value` is what MGET gave for the key: false if it is missing or not a string.
local function read_entry(key, value)
  local entry = new_entry(key)
  if not value then
    local kind = call('TYPE', key).ok
    if kind == 'none' then return entry end
    value = kind == 'hash' and call('HGET', key, 'head') or ''
    entry.is_paged, entry.was_paged = true, true
  end
  local magic, version = string.byte(value, 1, 2)
  if magic ~= MAGIC or not version then error('FOREIGN', 0) end
  if version ~= VERSION then error('VERSION', 0) end
  if #value < 15 then error('FOREIGN', 0) end
  local place
  entry.mark, place = unpack_from('<I4', value, 3)
  while place <= #value do
    local tag, length, from = unpack_from('<I6I3', value, place)
    place = from + length
    if place > #value + 1 then error('FOREIGN', 0) end
    entry[#entry + 1] = decode_state(entry, tag, value, from, place - 1)
  end
  return entry
end

local function find_state(entry, tag)
  for index = 1, #entry do
    if entry[index].tag == tag then return entry[index] end
  end
end

-- `grace` is how many milliseconds the key outlives its states.
local function write_entry(entry, grace)
  local key, clock = entry.key, entry.clock
  local value, expires = pack('<BBI4', MAGIC, VERSION, entry.mark or 0), nil
  for index = 1, #entry do
    local s = entry[index]
    local algorithm = s.algorithm
    local ends = algorithm.expires(s)
    if ends >= clock then
      local bytes = algorithm.encode(s)
      value = value .. pack('<I6I3', s.tag, #bytes) .. bytes
      -- Requests may yet join a strict window's newest run, and they leave the expiry alone.
      expires = max(expires or clock, s.tag % 256 == STRICT_WINDOW and ends + s.window / SLICES or ends)
    elseif algorithm.discard then
      algorithm.discard(s)
    end
  end
  if not expires then return call('DEL', key) end
  local lifetime = string.format('%d', ceil((expires - clock) / 1000) + grace)
  if not entry.is_paged then return call('SET', key, value, 'PX', lifetime) end
  if not entry.was_paged then call('DEL', key) end
  call('HSET', key, 'head', value)
  call('PEXPIRE', key, lifetime)
  for field, bytes in pairs(entry.fields or {}) do
    if bytes then call('HSET', key, field, bytes) else call('HDEL', key, field) end
  end
end

local ANSWER = '<ddddddd'

local next_mark, changed = unpack_from('<I4', ARGV[2]), {}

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
  end
  local answers = {}
  for index = 1, #request do
    local limit = request[index]
    local s = find_state(states[index].entry, limit.tag) or states[index]
    local now = max(times[limit.key], s.written)
    local cost = is_charge and 1 or goes_ahead and 0 or limit.need
    local mark = goes_ahead and (s.entry.mark or 0) or -1
    answers[index] = pack(ANSWER, mark, times[limit.key], now, s.algorithm.report(s, limit, now, cost))
  end
  return answers[2] and table.concat(answers) or answers[1]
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

local function write_changes(grace)
  for index = 1, #changed do write_entry(entries[changed[index]], grace) end
end

return { run = run, write_changes = write_changes }
end
-- Runs the batch's calls in order, and returns an answer for each.

-- A value whose only state is a log, up to its older runs.
local HEAD, HEAD_BYTES = '<I2I4I6I3I7I5I5I5B', 38

-- TIME moves on during a script, so it is read once.
local time = call('TIME')
local server_clock, grace = time[1] * 1e6 + time[2], 1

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
  local limit = verb == CHECK and #request == 1 and request[1]
  if limit and limit.tag % 256 == STRICT_WINDOW and limit.count > SLICES and limit.cost > 0 then
    local width, format = time_width(limit.window)
    request.head_format, request.time_width, request.time_span = HEAD .. format, width, 256 ^ width
  end
  return request
end

-- The usual check, in a third of the time: one strict window that has room, has nothing to drop,
-- and adds the cost to its newest run. It builds no table, overwrites just the head of the value,
-- up to the time of the oldest run, and answers with those bytes. For any other it returns nothing.
local function join_newest_run(request, index)
  local key, value, limit, now = KEYS[index], values[index], request[1], request.clock
  if not value or entries[key] ~= nil then return end
  local has_older = #value >= HEAD_BYTES + request.time_width
  if not has_older and #value ~= HEAD_BYTES then return end
  local format = has_older and request.head_format or HEAD
  local magic, mark, tag, length, newest, total, last, run_length, width, oldest = unpack_from(format, value)
  local window, cost, age = limit.window, limit.cost, now - newest + run_length
  if magic ~= VERSION * 256 + MAGIC or tag ~= limit.tag or #value ~= 15 + length then return end
  if now < newest or total == 0 or total + cost > limit.capacity or age > window / SLICES then return end
  if has_older and now >= newest - (newest - oldest) % request.time_span + window then return end
  local head = pack(format, magic, mark, tag, length, now, total + cost, last + cost, age, width, oldest)
  call('SETRANGE', key, '0', head)
  entries[key] = false
  return head
end

local requests, offset, verbs = {}, 0, nil
for index = 3, #ARGV do requests[index - 3] = read_request(ARGV[index]) end
-- Each answer takes the place of its request's number.
local answers = { string.byte(ARGV[2], 5, -1) }
for index = 1, #answers do
  local request = requests[answers[index]]
  local answer = request.head_format and join_newest_run(request, offset + 1)
  if not answer then
    verbs = verbs or build_verbs()
    answer = verbs.run(request, offset)
  end
  answers[index], offset = answer, offset + request.key_count
end
-- Redis refuses for lack of memory only a script's first write, so a batch is written whole or not at all.
if verbs then verbs.write_changes(grace) end
return answers
