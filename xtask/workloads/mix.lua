-- Calls, tables, strings, coroutines and errors, in about equal parts.

---@param depth integer
---@return table
local function grow(depth)
  return depth == 0 and {} or { grow(depth - 1), grow(depth - 1) }
end

---@param tree table
---@return integer
local function count(tree)
  return tree[1] and 1 + count(tree[1]) + count(tree[2]) or 1
end

local nodes = 0
for _ = 1, 12 do nodes = nodes + count(grow(13)) end
print("nodes", nodes)

local numbers, state = {}, 1
for i = 1, 60000 do
  state = (state * 48271) % 2147483647
  numbers[i] = state
end
table.sort(numbers, function(a, b) return a > b end)
print("median", numbers[30000])

local words = {}
for i = 1, 40000 do words[i] = string.format("%x", numbers[i]) end
local text, runs = table.concat(words, " "):gsub("%a+", string.upper)
print("text", #text, runs, text:sub(-40))

local squares = coroutine.wrap(function()
  for i = 1, math.maxinteger do coroutine.yield(i * i) end
end)
local sum, failures = 0.0, 0
for i = 1, 200000 do
  sum = sum + math.sqrt(squares() + 0.5)
  if i % 20 == 0 and not pcall(error, i) then failures = failures + 1 end
end
print("sum", string.format("%.3f", sum), failures)

local composite, primes = {}, 0
for i = 2, 1000000 do composite[i] = false end
for i = 2, 1000000 do
  if not composite[i] then
    primes = primes + 1
    for multiple = i * i, 1000000, i do composite[multiple] = true end
  end
end
print("primes", primes)
