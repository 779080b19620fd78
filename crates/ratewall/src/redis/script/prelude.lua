-- The script's first part. batch.rs joins the files and packs the arguments; call.rs packs each request.
--
--   KEYS     the batch's keys, each once
--   ARGV[1]  the batch: a random number to mark new entries with, whether this is a Cluster, where the first and
--            last steps start, the spans of steps that the shortcut may try, the steps, and the requests that they share
--
-- The reply is the server's time, and then for each step one of these answers:
--
--   the key's value afterwards, if the step went ahead at that time and there is no more to say
--   a zero, how many of its times went ahead, the key's time, what was given back, the pager's report, and that value
--   a status that says why the step failed
--
-- Redis runs the whole script for each call, and every table, function and string costs it an allocation.
-- So the script slices stored values without decoding them into tables, and builds what is rare on first use.
-- Its answers are the stored values themselves, from which Rust works out the figures.
--
-- Lua's numbers are doubles, so every number here is whole and below 2^53.
-- Times are microseconds since the Unix epoch. docs/redis.md has the stored bytes.

local call, pack, unpack_from, sub = redis.call, struct.pack, struct.unpack, string.sub

local keys, batch = KEYS, ARGV[1]
local next_mark, is_cluster, first_step, last_step, first_span = unpack_from('<I4BI4I4', batch)
-- For each key its value, or false if it has none or is not a string.
local values = call('MGET', unpack(keys))
-- TIME moves on during a script, so it is read once.
local time = call('TIME')
local server_clock = time[1] * 1e6 + time[2]
local answers = { server_clock, false }

-- These return the functions of extras.lua, refunds.lua and pages.lua. `pager` is nil until the last has been called.
local extras, refunds, use_pager, pager

-- A value with a new mark and then zeros, which each algorithm reads, from byte 7, as a state that was never written.
local function blank_value()
  -- The gap is for the marks that come of clearing one state.
  next_mark = (next_mark + 257) % 2 ^ 32
  return pack('<I2I4ddddd', 0x01F7, next_mark, 0, 0, 0, 0, 0)
end

-- Returns the argument for PX that keeps a key until `expires`, and the earliest and latest expiry that it can serve.
-- Formatting a number is slow, so other keys reuse the argument if it keeps them at most a seventh too long.
local function lifetime_until(expires, clock, is_manual)
  local left = expires > clock and expires - clock or 0
  -- A manual clock may stand still while Redis's runs on.
  local grace = is_manual and 86400000 or 1
  return string.format('%d', (left + -left % 1000) / 1000 + grace), expires - left / 8, expires
end

-- A string costs Redis far less to send than a table, and on a Cluster nearly every batch is one step.
local function reply(answers)
  return #answers == 2 and type(answers[2]) == 'string' and pack('<dc0', answers[1], answers[2]) or answers
end

-- Each algorithm mirrors its namesake in src/algorithm, as one function. These are its arguments:
--
--   tag          names the state's section
--   value, from  the stored value, and where the state starts in it; a state never written is all zeros
--   now          the key's time
--   most         the most that may be in use for the step to go ahead
--   amount       how much to record, or to refund
--   window       the limit's, and its `count` and `extra` as step.lua describes them
--   to           where the state ends
--   key          the key's name
--   charged_at   for a refund, the time of its charge, which is at most one window old
--
-- And these are its results:
--
--   written      the time of the state's last write; if that is after `now` there is no other result
--   used         the cost in use before this write, or for a refund how much was given back
--   out          a value with the state's new section alone; nil if the state is unchanged
--   expires      until when Redis must keep the key for this state
--   is_covered   true if the expiry that the key already has will do
