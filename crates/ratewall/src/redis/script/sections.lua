
-- As in names.rs.
local BLOCK_TAG = (2 ^ 36 + 16) * 256 + 3

-- Where the state with this tag starts in a value, and its length.
local function find_section(value, tag)
  local place = 7
  while place <= #value do
    local found, length, from = unpack_from('<I6I3', value, place)
    if found == tag then return from, length end
    place = from + length
  end
end
