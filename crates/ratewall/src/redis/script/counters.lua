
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
