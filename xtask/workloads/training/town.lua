-- Simulates a town's deliveries: objects, a heap, route finding, a log, and a report on the log.

local seed = 7

---@param limit integer
---@return integer
local function random(limit)
  seed = (seed * 1103515245 + 12345) & 0x7fffffff
  return (seed >> 8) % limit + 1
end

---@class Heap
---@field size integer
local Heap = {}
Heap.__index = Heap

---@param item {cost: number}
function Heap:push(item)
  self.size = self.size + 1
  local at = self.size
  while at > 1 and self[at // 2].cost > item.cost do
    self[at], at = self[at // 2], at // 2
  end
  self[at] = item
end

---@return table
function Heap:pop()
  local top, last, at = self[1], self[self.size], 1
  self.size = self.size - 1
  while at * 2 <= self.size do
    local child = at * 2
    if child < self.size and self[child + 1].cost < self[child].cost then child = child + 1 end
    if last.cost <= self[child].cost then break end
    self[at], at = self[child], child
  end
  self[at] = last
  return top
end

local places = {}
for id = 1, 1500 do
  places[id] = { name = "place" .. id, x = random(900) / 3, y = random(900) / 3, roads = {} }
end
for _, place in ipairs(places) do
  for _ = 1, 4 do
    local other = places[random(#places)]
    local length = math.sqrt((place.x - other.x) ^ 2 + (place.y - other.y) ^ 2)
    table.insert(place.roads, { to = other, length = length })
  end
end

--- Yields each place that can be reached, the nearest first.
---@param start table
---@return fun(): table, number
local function nearest(start)
  return coroutine.wrap(function()
    local open, seen = setmetatable({ size = 0 }, Heap), {}
    open:push({ place = start, cost = 0 })
    while open.size > 0 do
      local step = open:pop()
      if not seen[step.place] then
        seen[step.place] = true
        coroutine.yield(step.place, step.cost)
        for _, road in ipairs(step.place.roads) do
          open:push({ place = road.to, cost = step.cost + road.length })
        end
      end
    end
  end)
end

local log = {}

---@param format string
---@param ... any
local function note(format, ...) log[#log + 1] = format:format(...) end

---@param place table
---@param cost number
local function deliver(place, cost)
  if cost > 1100 then error("too far: " .. place.name) end
  note("%s cost=%d parcels=%d", place.name, math.floor(cost), random(9))
end

for _ = 1, 30 do
  for place, cost in nearest(places[random(#places)]) do
    local ok, problem = pcall(deliver, place, cost)
    if not ok then note("failed %s", problem:match("place%d+")) end
  end
end

local totals, ranking = {}, {}
for name, parcels in table.concat(log, "\n"):gmatch("(%w+) cost=%d+ parcels=(%d)") do
  totals[name] = (totals[name] or 0) + tonumber(parcels)
end
for name in pairs(totals) do ranking[#ranking + 1] = name end
table.sort(ranking, function(a, b) return totals[a] > totals[b] or totals[a] == totals[b] and a < b end)
table.sort(log)

---@param value any
---@return string
local function encode(value)
  if type(value) ~= "table" then return (tostring(value):gsub("[ =]", { [" "] = "+", ["="] = ":" })) end
  local parts = {}
  for index = 1, #value do parts[index] = encode(value[index]) end
  return "[" .. table.concat(parts, ",") .. "]"
end

local text, checksum = encode({ ranking, { log } }), 0
for index = 1, #text, 3 do checksum = (checksum * 31 + text:byte(index)) % 1000003 end
print(#log, ranking[1]:upper(), text:sub(1, 30), checksum)
