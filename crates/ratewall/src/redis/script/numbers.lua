-- The script is these files joined: numbers, counters, log, entry, main.
--
-- Lua's numbers are doubles, so every value here is a whole number below 2^53.
-- Times are microseconds since the Unix epoch.

local call, pack, unpack_from = redis.call, struct.pack, struct.unpack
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

-- Each algorithm mirrors its namesake in src/algorithm, with these functions of a state `s`:
--
--   decode(bytes, from, to, window)    the state in those bytes; with none, that of a new key
--   encode(s)
--   expires(s)                         when it starts to decide as a new key does
--   used(s, limit, now)
--   record(s, limit, now)
--   refund(s, limit, now, charged_at)  returns how much was given back
--   report(s, limit, now, cost)        four numbers from which Rust works out the waits
--
-- Redis runs the whole script for each call, so an algorithm is built only when it is needed.
local STRICT_WINDOW, SLIDING_LOG, FIXED_WINDOW, SLIDING_COUNTER, TOKEN_BUCKET = 1, 2, 3, 4, 5
