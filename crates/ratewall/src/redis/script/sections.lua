
-- The head of a new value.
local function new_head()
  next_mark = (next_mark + 1) % 2 ^ 32
  return pack('<I2I4', 0x01F7, next_mark)
end

-- Where the state with this tag starts in a value, and its length.
local function find_section(value, tag)
  local place = 7
  while place <= #value do
    local found, length, from = unpack_from('<I6I3', value, place)
    if found == tag then return from, length end
    place = from + length
  end
end
