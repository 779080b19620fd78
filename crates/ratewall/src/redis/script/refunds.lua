
-- Giving back what a log holds. These have the results of `log`.
local built_refunds
function refunds()
  if built_refunds then return built_refunds end
  local refund = {}
  built_refunds = refund

  -- Takes up to `amount` off the first of a log's `runs` that is at or after `time`, and drops the run if that
  -- empties it. Returns how much it took, if there is such a run, and the runs. If `is_exact`, a later run keeps all.
  function refund.reduce(runs, time_width, width, newest, time, amount, is_exact)
    local format, size, span = run_format(time_width, width), time_width + width, 256 ^ time_width
    -- Refunds follow their charges closely, so the search begins with the newest run.
    local earlier, later, low, cost = 0, (#runs - #runs % size) / size + 1, nil, nil
    local number = later - 1
    while number > earlier do
      local run_low, run_extra = unpack_from(format, runs, (number - 1) * size + 1)
      if newest - (newest - run_low) % span < time then earlier = number else later, low, cost = number, run_low, run_extra + 1 end
      number = (earlier + later - (earlier + later) % 2) / 2
    end
    if not cost then return nil, runs end
    local place = (later - 1) * size + 1
    if is_exact and low ~= time % span then return 0, runs end
    if amount >= cost then return cost, sub(runs, 1, place - 1) .. sub(runs, place + size) end
    return amount, sub(runs, 1, place - 1) .. pack(format, low, cost - amount - 1) .. sub(runs, place + size)
  end

  -- Takes up to `amount` off the run of the charge made at `charged_at`.
  function refund.charge(tag, value, from, now, amount, charged_at, window, count, to, time_width, key, is_exact)
    local SLICES, CLOSED, HAS_PAGES = 32, 2 ^ 40 - 1, 128
    local written, total, last, run_length, width, place = unpack_from('<I7I5I5I5B', value, from)
    if written > now then return written end
    local newest, pages, taken = written, nil, nil
    if width >= HAS_PAGES then
      width, pages, place = width - HAS_PAGES, use_pager().open(key, tag, value, place, written, time_width)
      taken = pages:refund(charged_at, amount, is_exact)
    end
    local runs = sub(value, place, to)
    if not taken and runs ~= '' then
      taken, runs = refund.reduce(runs, time_width, width, written, charged_at, amount, is_exact)
    end
    if not taken then
      if is_exact and written ~= charged_at then return written, 0 end
      taken = amount < last and amount or last
      last = last - taken
    end
    if taken == 0 then return written, 0 end
    if last == 0 then
      -- The run before becomes the newest. When it began is not known, so nothing more may join it.
      if runs == '' and pages then runs, width, pages = pages:pop() end
      run_length = CLOSED
      if runs ~= '' then
        place = #runs - time_width - width + 1
        local low, extra = unpack_from(run_format(time_width, width), runs, place)
        newest, last, runs = written - (written - low) % 256 ^ time_width, extra + 1, sub(runs, 1, place - 1)
      end
    end
    if pages then width, runs = width + HAS_PAGES, pages:encode() .. runs end
    local out = pack('<c6I6I3I7I5I5I5Bc0', value, tag, 23 + #runs, newest, total - taken, last, run_length, width, runs)
    return written, taken, out, newest + window + (count and window / SLICES or 0), true
  end

  -- Takes up to `amount` off the runs of a strict window that are in the window, oldest first.
  function refund.oldest(tag, value, from, now, amount, _, window, count, to, time_width)
    local written, used = log(tag, value, from, now, 1 / 0, 0, window, count, time_width, to)
    if written > now then return written end
    local total, refunded, out, ends = math.min(amount, used), 0, nil, nil
    while refunded < total do
      local _, taken
      _, taken, out, ends =
        refund.charge(tag, value, from, now, total - refunded, now + 1 - window, window, count, to, time_width)
      if taken == 0 then error('FOREIGN', 0) end
      refunded, value, from, to = refunded + taken, out, 16, #out
    end
    return written, refunded, out, ends
  end

  -- Frees a slot whose lease began at just `leased_at`.
  function refund.slot(tag, value, from, now, _, leased_at, lease, _, to, time_width, key)
    return refund.charge(tag, value, from, now, 1, leased_at, lease, false, to, time_width, key, true)
  end

  -- Frees a slot and, only if it was there, records it again.
  function refund.renew(tag, value, from, now, _, leased_at, lease, _, to, time_width, key)
    local written, freed, rest = refund.slot(tag, value, from, now, 1, leased_at, lease, false, to, time_width, key)
    if not rest then return written, 0 end
    return written, freed, select(3, log(tag, rest, 16, now, 1 / 0, 1, lease, false, time_width, #rest, key))
  end

  return refund
end
