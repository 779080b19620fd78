
-- The format of a log's older run, as '<I4I1'.
-- The commonest, for windows from 17 seconds to 71 minutes and costs of 1, is spared the making of a string.
local function run_format(time_width, width)
  return time_width == 4 and width == 0 and '<I4I0' or string.char(60, 73, 48 + time_width, 73, 48 + width)
end

-- strict-window if it has a `count`, otherwise sliding-log. The state ends at `to`. refunds.lua has the refund.
--
-- The newest run is `written` (its time), `last` (its cost) and `run_length`. Each older run is the low `time_width`
-- bytes of its time, then its cost less 1 in `width` bytes. A long log has `pages` of runs that are older still.
local function log(tag, value, from, now, most, cost, window, count, time_width, to, key)
  local MAX_COUNT, SLICES, HAS_PAGES = 1e12, 32, 128
  local written, used, last, run_length, width, place = unpack_from('<I7I5I5I5B', value, from)
  if written > now then return written end
  local horizon, format, pages, gone, kept_page, kept_place = now - window, nil, nil, nil, nil, nil
  if width >= HAS_PAGES then
    width, pages, place = width - HAS_PAGES, use_pager().open(key, tag, value, place, written, time_width)
    gone, kept_page, kept_place = pages:seek(horizon, 0)
    used = used - gone
  end
  if written <= horizon then
    used, place = 0, to + 1
  elseif place <= to then
    local span = 256 ^ time_width
    format = run_format(time_width, width)
    repeat
      local low, extra, after = unpack_from(format, value, place)
      if written - (written - low) % span > horizon then break end
      used, place = used - extra - 1, after
    until place > to
  end
  if cost > MAX_COUNT - used then cost = MAX_COUNT - used end
  if cost == 0 or used > most then return written, used end

  local runs, pushed, is_full, is_covered = '', '', nil, nil
  if pages then pages = pages:drop_before(gone, kept_page, kept_place) end
  if place <= to then
    -- Pages cost Redis more than a string does until the string is long. A strict window never has any.
    local PAGE_RUNS, STRING_RUNS = 64, 256
    local most_runs = (pages or count) and PAGE_RUNS or STRING_RUNS
    runs, is_full = sub(value, place, to), to - place >= most_runs * (time_width + width) - 1
  elseif not pages then
    width, format = 0, nil
  end
  local age, slice = now - written + run_length, count and window / SLICES or 0
  if used == 0 then
    last, run_length = cost, 0
  elseif count and age <= slice and (count > SLICES or used > SLICES) then
    last, run_length, is_covered = last + cost, age, true
  elseif now == written or is_full and count then
    local CLOSED = 2 ^ 40 - 1
    last, run_length = last + cost, math.min(age, CLOSED)
  else
    if is_full and use_pager().make_hash(key) then
      pages, runs, width, format = pager.push(pages, key, tag, runs, time_width, width, used - last, written), '', 0, nil
    end
    if last > 1 and last > 256 ^ width then format, runs, width = nil, extras().widen(runs, time_width, width, last) end
    pushed = pack(format or run_format(time_width, width), written, last - 1)
    last, run_length = cost, 0
  end

  local length, out = 23 + #runs + #pushed, nil
  if pages then
    out = pack('<c6I6I3I7I5I5I5B', value, tag, length + 24, now, used + cost, last, run_length, width + HAS_PAGES)
      .. pages:encode() .. runs .. pushed
  elseif length > 128 then
    -- `pack` copies a byte at a time, which for long text costs more than making a second string.
    out = pack('<c6I6I3I7I5I5I5B', value, tag, length, now, used + cost, last, run_length, width) .. runs .. pushed
  else
    out = pack('<c6I6I3I7I5I5I5Bc0c0', value, tag, length, now, used + cost, last, run_length, width, runs, pushed)
  end
  -- The key outlives the newest run by a slice, so that requests which join that run can leave the expiry alone.
  return written, used, out, now + window + slice, is_covered
end
