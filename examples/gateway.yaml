# A Gateway and an HTTPRoute that run without a cluster. Start two backends and the proxy:
#
#   mkdir -p /tmp/old /tmp/new; echo old > /tmp/old/index.html; echo new > /tmp/new/index.html
#   python3 -m http.server -b 127.0.0.1 -d /tmp/old 9001 &
#   python3 -m http.server -b 127.0.0.1 -d /tmp/new 9002 &
#   lodesman ingress -f examples/gateway.yaml --bind-address 127.0.0.1 --http-port 0 --https-port 0
#
# Then try it, and edit the weights while it serves:
#
#   curl -H 'Host: app.example.com' http://127.0.0.1:8080/
#   curl -H 'Host: app.example.com' -H 'X-Ring: staff' http://127.0.0.1:8080/
#   curl -i -H 'Host: app.example.com' http://127.0.0.1:8080/blog/2024
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata:
  name: edge
spec:
  gatewayClassName: lodesman
  listeners:
    # From files, the proxy itself listens on this port.
    - name: http
      protocol: HTTP
      port: 8080
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata:
  name: app
spec:
  parentRefs:
    - name: edge
  hostnames: [app.example.com]
  rules:
    # The most specific match wins, whatever the order of the rules.
    - name: web
      backendRefs:
        - {name: old, port: 80, weight: 80}
        - {name: new, port: 80, weight: 20}
    - name: staff
      matches:
        - headers: [{name: X-Ring, value: staff}]
      backendRefs:
        - {name: new, port: 80}
    - name: moved
      matches:
        - path: {type: PathPrefix, value: /blog}
      filters:
        - type: RequestRedirect
          requestRedirect:
            path: {type: ReplacePrefixMatch, replacePrefixMatch: /news}
            statusCode: 301
---
apiVersion: v1
kind: Service
metadata:
  name: old
spec:
  ports:
    - name: http
      port: 80
      targetPort: 9001
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata:
  name: old
  labels:
    kubernetes.io/service-name: old
addressType: IPv4
ports:
  - name: http
    port: 9001
endpoints:
  - addresses: [127.0.0.1]
---
apiVersion: v1
kind: Service
metadata:
  name: new
spec:
  ports:
    - name: http
      port: 80
      targetPort: 9002
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata:
  name: new
  labels:
    kubernetes.io/service-name: new
addressType: IPv4
ports:
  - name: http
    port: 9002
endpoints:
  - addresses: [127.0.0.1]
