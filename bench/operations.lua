-- For wrk: every request is a write in an operation of its own.
---@type string
local run = tostring(os.time())
---@type integer
local count = 0

---@return string
function request()
  count = count + 1
  return wrk.format("POST", nil, { ["Amparo-Operation"] = run .. "-" .. count }, "{}")
end
