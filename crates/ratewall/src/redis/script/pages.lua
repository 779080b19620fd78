
-- Long sliding logs. The key is a hash, with the usual value in the field `head`.
--
-- A log's full pages are numbered from `first` to before `top`, oldest first, each in a field of its own, so that
-- a check reads and writes just the two ends. The runs in the log's own state are the page `top`. A page has:
--
--   runs    as in log.lua, with a `width` of its own
--   before  the running sum of the costs in earlier pages, modulo WRAP
--   floor   a time before all its runs, and not before any run of an earlier page
function use_pager()
  if pager then return pager end
  local WRAP = 2 ^ 40
  -- By key: whether it is a hash in Redis.
  local hashes = {}
  -- By a log's tag and then by number, the pages that this step has read. By field, those that it has changed or deleted.
  local loaded, edits, becomes_hash = {}, {}, false
  -- The logs that this step has looked at.
  local noted, note_count = {}, 0
  local Pages = {}
  Pages.__index = Pages

  local function field(pages, number) return string.format('%d:%d', (pages.tag - pages.tag % 256) / 256, number) end

  local function page(pages, number)
    if number == pages.top then return pages end
    local p = pages.loaded[number]
    if not p then
      local name = field(pages, number)
      local bytes = call('HGET', pages.key, name) or error('FOREIGN', 0)
      local before, floor, width, from = unpack_from('<I5I7B', bytes)
      p = { name = name, before = before, floor = floor, width = width, runs = sub(bytes, from) }
      pages.loaded[number] = p
    end
    return p
  end

  local function save(pages, number, p)
    if p == pages then return end
    pages.loaded[number], edits[p and p.name or field(pages, number)] = p, p
  end

  -- Deletes the pages before `number`. Returns the pages, unless none is left.
  function Pages:delete_before(number)
    -- The last page is read first, so that a damaged count cannot keep Redis busy.
    if number > self.first then page(self, number - 1) page(self, self.first) end
    for deleted = self.first, number - 1 do save(self, deleted, false) end
    self.first = number
    return number < self.top and self or nil
  end

  -- Finds the first run in a full page that is later than `time` and brings the sum of costs to `cost`.
  -- Returns the sum before it, its page, its place and its time; with no such run, the sum of all and `top`.
  function Pages:seek(time, cost)
    local number, sum, newest, span = self.first, 0, self.newest, 256 ^ self.time_width
    local base = page(self, number).before
    while number < self.top do
      local p, place = page(self, number), 1
      local runs, format = p.runs, run_format(self.time_width, p.width)
      while place <= #runs do
        local low, extra, after = unpack_from(format, runs, place)
        local run_time = newest - (newest - low) % span
        if run_time > time and sum + extra + 1 >= cost then return sum, number, place, run_time end
        sum, place = sum + extra + 1, after
      end
      -- The run is nearly always in the next page, so the search for its page begins by ruling out the one after.
      number = number + 1
      local middle, high = number + 1, self.top
      while number < high do
        p = page(self, middle)
        local before = (p.before - base) % WRAP
        if p.floor <= time or before < cost then number, sum = middle, before else high = middle - 1 end
        middle = math.ceil((number + high) / 2)
      end
    end
    return sum, number
  end

  -- Drops the runs before the one that `seek` found. Returns the pages, unless none is left.
  function Pages:drop_before(gone, number, place)
    if place and gone > 0 then
      local p = page(self, number)
      p.before, p.runs = (page(self, self.first).before + gone) % WRAP, sub(p.runs, place)
      save(self, number, p)
    end
    return self:delete_before(number)
  end

  -- Returns how much was given back, or nil if the charge is in no full page.
  function Pages:refund(charged_at, amount, is_exact)
    if charged_at > self.floor then return end
    local _, number, place = self:seek(charged_at - 1, 0)
    if not place then return end
    local p = page(self, number)
    amount, p.runs = refunds().reduce(p.runs, self.time_width, p.width, self.newest, charged_at, amount, is_exact)
    if amount == 0 then return 0 end
    save(self, number, p)
    for later = number + 1, self.top do
      p = page(self, later)
      p.before = (p.before - amount) % WRAP
      save(self, later, p)
    end
    return amount
  end

  -- Makes the last page that has runs the top one. Returns its runs and width, and the pages unless none is left.
  function Pages:pop()
    local p
    repeat
      p = page(self, self.top - 1)
      self.top, self.before, self.floor = self.top - 1, p.before, p.floor
      save(self, self.top, false)
    until p.runs ~= '' or self.top == self.first
    return p.runs, p.width, self.first < self.top and self or nil
  end

  function Pages:encode() return pack('<I6I6I5I7', self.first, self.top, self.before, self.floor) end

  local function new_pages(key, tag, newest, time_width, first, top, before, floor)
    local read = loaded[tag] or {}
    loaded[tag] = read
    return setmetatable({
      key = key, tag = tag, newest = newest, time_width = time_width, loaded = read,
      first = first, top = top, before = before, floor = floor,
    }, Pages)
  end

  pager = { hashes = hashes }

  -- Returns the pages that a log's state describes at `from`, and where its own runs start.
  function pager.open(key, tag, value, from, newest, time_width)
    local first, top, before, floor, after = unpack_from('<I6I6I5I7', value, from)
    if first >= top then error('FOREIGN', 0) end
    return new_pages(key, tag, newest, time_width, first, top, before, floor), after
  end

  -- Moves the state's own `runs` to full pages. `cost` is that of every run but the newest, whose time is `newest`.
  function pager.push(pages, key, tag, runs, time_width, width, cost, newest)
    pages = pages or new_pages(key, tag, newest, time_width, 0, 0, 0, 0)
    local sum_of_all, page_bytes = (page(pages, pages.first).before + cost) % WRAP, 64 * (time_width + width)
    local format = run_format(time_width, width)
    for start = 1, #runs, page_bytes do
      local stop, before, next_time = start + page_bytes, sum_of_all, newest
      if stop <= #runs then
        before = pages.before
        for place = start, stop - 1, time_width + width do
          before = (before + select(2, unpack_from(format, runs, place)) + 1) % WRAP
        end
        next_time = newest - (newest - unpack_from(format, runs, stop)) % 256 ^ time_width
      end
      save(pages, pages.top, { before = pages.before, floor = pages.floor, width = width, runs = sub(runs, start, stop - 1) })
      pages.top, pages.before, pages.floor = pages.top + 1, before, next_time - 1
    end
    return pages
  end

  -- Has the key written as a hash, and says whether it can be. That takes a DEL, after which a Cluster node that
  -- is giving the slot away would refuse the key. So there the log grows until Rust sends a step that `is_safe`.
  function pager.make_hash(key, is_safe)
    becomes_hash = not hashes[key] and (is_safe or is_cluster == 0)
    return hashes[key] or becomes_hash
  end

  function pager.discard_edits()
    if next(edits) then loaded, edits = {}, {} end
    becomes_hash = false
  end

  function pager.end_step()
    for tag in pairs(loaded) do loaded[tag] = nil end
    if next(edits) then edits = {} end
    note_count, becomes_hash = 0, false
  end

  function pager.note(tag, window, capacity, most, time_width)
    note_count = note_count + 1
    noted[note_count] = { tag, window, capacity, most, time_width }
  end

  -- Rust is not sent the pages. So for each noted log that has any, this gives its tag, the cost in
  -- them that has left the window, and the times of the runs in them whose leaving frees one unit and leaves `most`.
  function pager.report(key, value, now)
    local report = ''
    for number = 1, note_count do
      local tag, window, capacity, most, time_width = unpack(noted[number])
      local from = find_section(value, tag)
      if from and string.byte(value, from + 22) >= 128 then
        local newest, total = unpack_from('<I7I5', value, from)
        local pages = pager.open(key, tag, value, from + 23, newest, time_width)
        local gone, _, _, frees_one = pages:seek(now - window, 0)
        if total - gone > capacity then frees_one = select(4, pages:seek(-1, total - capacity + 1)) end
        local frees_need = total - gone > most and most >= 0 and select(4, pages:seek(-1, total - most))
        report = report .. pack('<dddd', tag, gone, frees_one or 0, frees_need or 0)
      end
    end
    return report
  end

  -- Writes the value and the step's pages if the key is to be a hash, and says whether it did.
  function pager.write(key, value, lifetime)
    if becomes_hash then
      call('DEL', key)
      hashes[key] = true
    end
    if not hashes[key] then return false end
    for name, p in pairs(edits) do
      local bytes = p and pack('<I5I7Bc0', p.before, p.floor, p.width, p.runs)
      if bytes and value then
        call('HSET', key, 'head', value, name, bytes)
        value = nil
      elseif bytes then
        call('HSET', key, name, bytes)
      else
        -- The head comes first, since Redis would not refuse HDEL, or any write after it, for lack of memory.
        if value then call('HSET', key, 'head', value) end
        value = nil
        call('HDEL', key, name)
      end
      edits[name] = nil
    end
    if value then call('HSET', key, 'head', value) end
    if lifetime then call('PEXPIRE', key, lifetime) end
    return true
  end

  return pager
end
