-- The writes that any scheduler must make: a Binding and an Event for each pod.
-- Arguments: the namespace, the number of pods and the number of nodes.

local BINDING = [[{"apiVersion": "v1", "kind": "Binding", "metadata": {"name": "%s"},
  "target": {"kind": "Node", "name": "%s"}}]]
local EVENT = [[{"apiVersion": "events.k8s.io/v1", "kind": "Event", "metadata": {"name": "%s.1"},
  "eventTime": "%s", "reportingController": "default-scheduler", "reportingInstance": "cap",
  "action": "Binding", "reason": "Scheduled", "type": "Normal", "note": "Successfully assigned %s to %s",
  "regarding": {"apiVersion": "v1", "kind": "Pod", "namespace": "%s", "name": "%s"}}]]

local requests, sent = {}, 0

function init(arguments)
  local namespace, pods, nodes = arguments[1], tonumber(arguments[2]), tonumber(arguments[3])
  local now = os.date("!%Y-%m-%dT%H:%M:%S.000000Z")
  wrk.headers["Content-Type"] = "application/json"
  -- wrk may ask for one request that it never sends.
  requests[1] = wrk.format("GET", "/version")
  for index = 0, pods - 1 do
    local pod, node = ("pod-%06d"):format(index), ("node-%d"):format(index % nodes)
    local binding = ("/api/v1/namespaces/%s/pods/%s/binding"):format(namespace, pod)
    local events = ("/apis/events.k8s.io/v1/namespaces/%s/events"):format(namespace)
    table.insert(requests, wrk.format("POST", binding, nil, BINDING:format(pod, node)))
    table.insert(requests, wrk.format("POST", events, nil, EVENT:format(pod, now, pod, node, namespace, pod)))
  end
end

function request()
  sent = sent + 1
  return requests[sent] or requests[1]
end

-- Once all is sent, the connections fall idle.
function delay()
  return sent < #requests and 0 or 30000
end
