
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
