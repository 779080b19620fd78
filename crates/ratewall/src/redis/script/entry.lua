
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
