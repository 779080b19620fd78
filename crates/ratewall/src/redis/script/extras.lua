
-- What a plain check never needs.
local built_extras
function extras()
  if built_extras then return built_extras end
  local FIXED_WINDOW = '<c6I6I3I7I5I7I7'
  local extra = {}
  built_extras = extra

  -- When the state at `from` starts to decide as a new key does, and how much longer Redis keeps it.
  local function expiry(value, tag, from)
    local algorithm = tag % 256
    local window = (tag - algorithm) / 256 % 2 ^ 35 * 1000
    if algorithm == 1 then return unpack_from('<I7', value, from) + window, window / 32 end
    if algorithm == 2 then return unpack_from('<I7', value, from) + window, 0 end
    if algorithm == 3 then return unpack_from('<I7', value, from + 19), 0 end
    if algorithm == 4 then return unpack_from('<I7', value, from + 17) + window, 0 end
    if algorithm == 5 then return unpack_from('<I7', value, from + 30), 0 end
    error('VERSION', 0)
  end

  local function discard_pages(key, value, tag, from)
    if tag % 256 == 2 and string.byte(value, from + 22) >= 128 then
      local pages = use_pager().open(key, tag, value, from + 23)
      pages:delete_before(pages.top)
    end
  end

  -- Adds to `out` the sections of `value` that it lacks and that have not expired, and brings `expires` up to theirs.
  function extra.carry(out, expires, key, value, clock)
    local place, written = 7, out
    while place <= #value do
      local tag, length, from = unpack_from('<I6I3', value, place)
      if from + length > #value + 1 then error('FOREIGN', 0) end
      if not find_section(written, tag) then
        local ends, longer = expiry(value, tag, from)
        if ends >= clock then
          out, expires = out .. sub(value, place, from + length - 1), math.max(expires, ends + longer)
        else
          discard_pages(key, value, tag, from)
        end
      end
      place = from + length
    end
    return out, expires
  end

  -- Clearing one state adds 1 to the key's mark, and the state's tag to a list. A receipt's mark then says which
  -- states were cleared after it.
  local CLEARED_TAG, MOST_CLEARED = (2 ^ 36 + 17) * 256 + 3, 64

  local function cleared_tags(value)
    local from, length = find_section(value, CLEARED_TAG)
    return from and sub(value, from + 26, from + length - 1) or ''
  end

  -- Whether a state may have been cleared while the key's mark went up by `steps`.
  function extra.was_cleared(value, tag, steps)
    local tags = cleared_tags(value)
    local first = #tags - steps % 2 ^ 32 * 6 + 1
    for place = first, #tags, 6 do
      if place < 1 or unpack_from('<I6', tags, place) == tag then return true end
    end
  end

  -- Returns `value` without a state, and 1 if that state was in use.
  function extra.clear(key, value, tag, now)
    local kept, was_used, ends, place = '', 0, 0, 7
    while place <= #value do
      local own_tag, length, from = unpack_from('<I6I3', value, place)
      if own_tag == tag then
        discard_pages(key, value, tag, from)
        was_used = expiry(value, tag, from) > now and 1 or 0
      elseif own_tag ~= CLEARED_TAG then
        local own_end = expiry(value, own_tag, from)
        -- Later charges can keep a bucket from filling, and it then takes a refund for a whole window.
        if own_tag % 256 == 5 and own_end > now then own_end = math.max(own_end, now + (own_tag - 5) / 256 * 1000) end
        -- No receipt depends on a block or a waiter's claim.
        if own_tag ~= BLOCK_TAG and own_tag < 2 ^ 47 then ends = math.max(ends, own_end) end
        kept = kept .. sub(value, place, from + length - 1)
      end
      place = from + length
    end
    if ends > now then
      local tags = sub(cleared_tags(value) .. pack('<I6', tag), -6 * MOST_CLEARED)
      kept = kept .. pack('<I6I3I7I5I7I7c0', CLEARED_TAG, 26 + #tags, 0, 0, 0, ends, tags)
    end
    return pack('<c2I4c0', value, (unpack_from('<I4', value, 3) + 1) % 2 ^ 32, kept), was_used
  end

  local function is_ours(value) return #value >= 15 and sub(value, 1, 2) == '\247\1' end

  -- The answer to a step that raised `cause`. That may quote damaged bytes, and a status must be text.
  function extra.failure(cause, value)
    if type(cause) == 'table' then cause = cause.err end
    if value and string.find(value, '^\247[^\1]') then
      cause = 'VERSION'
    elseif string.find(cause, 'too short') then
      cause = 'FOREIGN'
    end
    return { ok = string.gsub(cause, '[^ -~]', '?') }
  end

  -- Whether any state in `value` is in use. A waiter's claim is not the key's own, and a list is no usage.
  local function is_live(value, clock)
    local place = 7
    while place <= #value do
      local tag, length, from = unpack_from('<I6I3', value, place)
      if tag < 2 ^ 47 and tag ~= CLEARED_TAG and expiry(value, tag, from) > clock then return true end
      place = from + length
    end
  end

  -- This also clears a value that cannot be read, which nothing else will touch.
  local function reset(_, value, _, _, clock)
    if not value then return end
    local is_readable, was_live = pcall(is_live, value, clock)
    return '', nil, 1, clock, (was_live or not is_readable or not is_ours(value)) and 1 or 0
  end

  local function make_hash(key, value, _, _, clock)
    if not value then return end
    assert(is_ours(value))
    use_pager().make_hash(key, true)
    return extra.carry(sub(value, 1, 6), 0, key, value, clock)
  end

  -- A key of ids has one state, with a bit for each id in a range. An id is spent once its bit is set,
  -- and from `spent_until` on, when the key may be gone. `action` is call.rs's `IdEffect`.
  local function id(_, value, first, _, clock)
    local IDS_TAG, KEEP, EXPIRE = 6, 0, 2
    local action, number, bytes, spent_until = unpack_from('<dddd', batch, first)
    if action == EXPIRE then return value or nil, clock + spent_until end
    value = value or pack('<c6I6I3I7c0', blank_value(), IDS_TAG, 7 + bytes, 0, string.rep('\0', bytes))
    local magic, tag, ends = unpack_from('<HxxxxI6xxxI7', value)
    if magic ~= 0x01F7 or tag ~= IDS_TAG or #value ~= 22 + bytes then error('FOREIGN', 0) end
    local place, bit = 23 + (number - number % 8) / 8, 2 ^ (number % 8)
    local byte = string.byte(value, place)
    if byte % (2 * bit) >= bit or clock >= spent_until then return nil, nil, 0, clock, 0 end
    if action == KEEP then return end
    value = sub(value, 1, place - 1) .. string.char(byte + bit) .. sub(value, place + 1)
    if ends >= spent_until then return value end
    -- An eighth longer, so that the ids that follow can leave the expiry alone.
    ends = spent_until + math.floor((spent_until - clock) / 8)
    return pack('<c15I7c0', value, ends, sub(value, 23)), ends
  end

  -- By mode, what takes the place of `update`: for a hash, a reset, a secret (which needs nothing worked out) and an id.
  extra.modes = { [3] = make_hash, [4] = reset, [5] = function() end, [6] = id }

  -- Returns a log's `runs` at a width that holds `cost`, and that width.
  function extra.widen(runs, time_width, width, cost)
    local wider = width
    while cost > 256 ^ wider do wider = wider + 1 end
    local padding = string.rep('\0', wider - width)
    return string.gsub(runs, string.rep('.', time_width + width), function(run) return run .. padding end), wider
  end

  -- A block and a turn are states too, and these functions return what an algorithm does.

  -- Blocks the key for `length`, the later end winning, or if that is 0 lifts its block.
  function extra.block(tag, value, from, now, length)
    local ends = expiry(value, tag, from)
    if length == 0 and ends <= now then return 0, 0 end
    ends = length > 0 and math.max(ends, now + length) or 0
    return 0, 1, pack(FIXED_WINDOW, value, tag, 26, 0, 0, 0, ends), ends
  end

  -- The turn belongs to the waiter that has waited longest, and counts as in use for every other waiter.
  -- If the waiter `id` may have the turn, it claims it for `length`, or with a `length` of 0 gives it up.
  function extra.turn(tag, value, from, now, id, waited, length)
    local since, holder, _, ends = unpack_from('<I7I5I7I7', value, from)
    if holder ~= id then
      if ends > now and since <= now - waited then return 0, 1 end
      if length == 0 then return 0, 0 end
      since = math.max(now - waited, 0)
    end
    ends = length > 0 and now + length or 0
    return 0, 0, pack(FIXED_WINDOW, value, tag, 26, since, id, 0, ends), ends
  end

  return extra
end
