wrk.method = "POST"
wrk.headers["Amparo-Mode"] = "async"
wrk.headers["Content-Type"] = "application/json"
wrk.body = '{"sale":"' .. string.rep("x", 200) .. '"}'
