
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

-- A calendar has no `window`, and gives the end of its period in place of `stagger`.
local function fixed_window(tag, value, from, now, most, amount, window, _, stagger, _, _, charged_at)
  local MAX_COUNT = 1e12
  local written, used, opened, ends = unpack_from('<I7I5I7I7', value, from)
  if written > now then return written end
  local is_open = true
  if now >= ends then
    used, opened, ends, is_open = 0, now, window and now + window - (now + stagger) % window or stagger, false
  end
  if charged_at then
    if amount > used then amount = used end
    if amount == 0 or charged_at < opened then return written, 0 end
    return written, amount, pack('<c6I6I3I7I5I7I7', value, tag, 26, written, used - amount, opened, ends), ends, true
  end
  if amount == 0 or used > most then return written, used end
  local total = used + amount
  if total > MAX_COUNT then total = MAX_COUNT end
  return written, used, pack('<c6I6I3I7I5I7I7', value, tag, 26, now, total, opened, ends), ends, is_open
end

local function sliding_counter(tag, value, from, now, most, amount, window, _, _, _, _, charged_at)
  local MAX_COUNT = 1e12
  local written, previous, current, ends = unpack_from('<I7I5I5I7', value, from)
  if written > now then return written end
  local used, is_open = nil, true
  if not charged_at then
    if now >= ends then
      previous, current, ends, is_open = now < ends + window and current or 0, 0, now - now % window + window, false
    end
    local faded, remainder = multiply_divide(previous, ends - now, window)
    used = current + (remainder > 0 and faded + 1 or faded)
    if amount == 0 or used > most then return written, used end
    written, current = now, current + amount
    if current > MAX_COUNT then current = MAX_COUNT end
  elseif charged_at + window >= ends then
    used = math.min(amount, current)
    current = current - used
  else
    used = math.min(amount, previous)
    previous = previous - used
  end
  local out = pack('<c6I6I3I7I5I5I7', value, tag, 24, written, previous, current, ends)
  return written, used, out, ends + window, is_open
end

-- The tokens in use are `whole` ones and `parts` of 1/window, because one number cannot hold both.
local function token_bucket(tag, value, from, now, most, amount, window, count, _, _, _, charged_at)
  local MAX_COUNT, MAX_WAIT = 1e12, 36525 * 86400e6
  local written, whole, parts, window_ms, opened, full = unpack_from('<I7I5I6I5I7I7', value, from)
  if written > now then return written end
  local used = 0
  if now < full then
    if window_ms * 1000 ~= window then
      local scaled, remainder = multiply_divide(parts, window / 1000, window_ms)
      parts = remainder > 0 and scaled + 1 or scaled
    end
    local refilled, refilled_parts = multiply_divide(now - written, count, window)
    local left = (parts - refilled_parts) % window
    whole, parts = whole - refilled + (parts - refilled_parts - left) / window, left
    used = parts > 0 and whole + 1 or whole
  end
  if used <= 0 then used, whole, parts, opened = 0, 0, 0, now end
  if charged_at then
    if used == 0 or charged_at < opened then return written, 0 end
    if amount > whole then whole, parts = 0, 0 else whole, used = whole - amount, amount end
  elseif amount == 0 or used > most then
    return written, used
  else
    whole = whole + amount
    if whole >= MAX_COUNT then whole, parts = MAX_COUNT, 0 end
  end
  local wait = MAX_WAIT
  if count > 0 then
    local quotient, remainder = multiply_divide(whole, window, count)
    remainder = remainder + parts
    wait = quotient + (remainder + -remainder % count) / count
    if wait > MAX_WAIT then wait = MAX_WAIT end
  end
  full = now + wait
  local out = pack('<c6I6I3I7I5I6I5I7I7', value, tag, 37, now, whole, parts, window / 1000, opened, full)
  return written, used, out, full
end
