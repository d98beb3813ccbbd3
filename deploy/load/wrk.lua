-- wrk -s deploy/load/wrk.lua http://127.0.0.1:8000/v1/ops/ABS [-- BODY_FILE [HEADER:VALUE]...]
-- Without a file it posts 16 float32 elements. The last line printed is JSON.

function init(args)
  wrk.method = "POST"
  wrk.headers["Content-Type"] = "application/json"
  if args[1] then
    local file = assert(io.open(args[1], "rb"))
    wrk.body = file:read("*a")
    file:close()
  else
    local data = string.rep("AACAPwAAAEAAAEBA", 5) .. "AACAQA=="
    wrk.body = '{"inputs":[{"type":"TENSOR_FLOAT32","shape":[16],"data":"' .. data .. '"}]}'
  end
  for index = 2, #args do
    local name, value = args[index]:match("^([^:]+):%s*(.*)$")
    wrk.headers[assert(name, "write a header as NAME:VALUE")] = value
  end
  local key = os.getenv("OPSERVE_API_KEY")
  if key and key ~= "" then
    wrk.headers["Authorization"] = "Bearer " .. key
  end
end

function done(summary, latency)
  local errors = summary.errors
  print(string.format(
    '{"throughput": %.1f, "p50_ms": %.2f, "p99_ms": %.2f, "errors": %d}',
    (summary.requests - errors.status) / summary.duration * 1e6,
    latency:percentile(50) / 1000,
    latency:percentile(99) / 1000,
    errors.connect + errors.read + errors.write + errors.status + errors.timeout
  ))
end
